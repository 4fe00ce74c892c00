/* Moves to a folder, and prints the backends that Ferry then finds with no options. */
#include <ferry/inspect.h>

#include <stdio.h>
#include <unistd.h>

static void print(void *user, const ferry_backend_report *report) {
    (void)user;
    printf("%s %d [%s] %s\n", report->name, report->priority, report->aliases,
           report->available ? "available" : report->detail);
}

int main(int argc, char **argv) {
    return argc != 2 || chdir(argv[1]) != 0 ||
           ferry_list_backends(NULL, print, NULL, NULL) != FERRY_OK;
}
