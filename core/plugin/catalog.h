/* Finding the backends that exist. */
#ifndef FERRY_PLUGIN_CATALOG_H
#define FERRY_PLUGIN_CATALOG_H

#include "base/text.h"
#include "plugin/manifest.h"
#include "plugin/settings.h"

/* By falling priority. Of two with one name, the one found first is kept: the app's own, then
 * those on the plugin path, then those installed with Ferry. */
typedef struct catalog {
    LIST(manifest) entries;
} catalog;

ferry_status catalog_scan(catalog *result, const settings *from, ferry_error *error);
/* By name or else by alias, in any letter case; NULL if there is none. */
const manifest *catalog_find(const catalog *within, span name);

#endif
