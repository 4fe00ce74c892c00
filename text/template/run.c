/* Walks a parsed template. */
#include "template/builtins.h"
#include "template/syntax.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_BINDINGS = 2048 };

/* Only the innermost scope gets new variables, so each has one stretch of the stack. */
typedef struct scope {
    const struct scope *caller, *parent; /* these differ in a macro */
    binding *variables;
    size_t count, number;
} scope;

typedef struct runner {
    context *work;
    value globals;
    scope *scope;
    size_t scope_count, pending_count;
    binding variables[MAX_BINDINGS];
    binding pending[MAX_BINDINGS]; /* the arguments of the calls under way */
} runner;

static value evaluate(runner *self, const node *expression);
/* Returns the break or continue that ended them, if one did. */
static const node *run(runner *self, const node *statements);

static scope *open_scope(runner *self, scope *inner, const scope *parent) {
    scope *outer = self->scope;
    *inner = (scope){outer, parent, outer->variables + outer->count, 0, ++self->scope_count};
    self->scope = inner;
    return outer;
}

static binding *find_variable(runner *self, const scope *place, const char *name) {
    work_spend(self->work, (place->count + 7) / 8);
    for (size_t i = 0; i < place->count; i++)
        if (strcmp(place->variables[i].name, name) == 0)
            return &place->variables[i];
    return NULL;
}

static value look_up(runner *self, value name) {
    for (const scope *place = self->scope; place; place = place->parent) {
        const binding *variable = find_variable(self, place, name.text.data);
        if (variable)
            return variable->value;
    }
    const value *global = value_find(self->work, self->globals, name);
    if (global)
        return *global;
    builtin *function = function_named(name);
    return function ? (value){VALUE_FUNCTION, .function = function}
                    : (value){VALUE_UNDEFINED, .text = name.text};
}

static void set_variable(runner *self, const char *name, value content) {
    scope *place = self->scope;
    binding *variable = find_variable(self, place, name);
    if (!variable && place->variables + place->count < self->variables + MAX_BINDINGS)
        variable = &place->variables[place->count++];
    if (variable)
        *variable = (binding){name, content};
    else
        work_fail(self->work, FERRY_OVER_LIMIT, "it has over %d variables", MAX_BINDINGS);
}

static void assign(runner *self, const node *target, value content) {
    context *work = self->work;
    if (target->kind == NODE_NAME) {
        set_variable(self, target->value.text.data, content);
    } else if (target->kind == NODE_ATTRIBUTE) {
        const value holder = evaluate(self, target->first);
        if (holder.kind == VALUE_NAMESPACE)
            value_set(work, holder, target->value, content);
        else
            value_refuse(work, holder, "set an attribute of");
    } else if (target->kind == NODE_LIST) {
        const value_list items = value_items(work, content);
        const node *part = target->first;
        size_t i = 0;
        for (; part && i < items.count && work_spend(work, 1); part = part->next)
            assign(self, part, items.data[i++]);
        if (part || i < items.count)
            FAULT(work, "%zu values do not fit the names that they are given to", items.count);
    } else {
        FAULT(work, "only names, and the attributes of a namespace, can be set");
    }
}

static const node *run_in_scope(runner *self, const node *statements) {
    scope inner, *outer = open_scope(self, &inner, self->scope);
    const node *jump = run(self, statements);
    self->scope = outer;
    return jump;
}

static void bind_parameters(runner *self, const node *macro, arguments given) {
    size_t place = 0, used = 0;
    for (const node *at = macro->first; at && work_spend(self->work, given.count + 1);
         at = at->next) {
        const char *name = at->value.text.data;
        /* No list can be of this kind and lack its items. */
        value content = argument(given, place++, name, (value){VALUE_LIST, .list = NULL});
        if (content.kind != VALUE_LIST || content.list)
            used++;
        else if (at->kind == NODE_KEYWORD)
            content = evaluate(self, at->first);
        else
            content = (value){VALUE_UNDEFINED, .text = at->value.text};
        set_variable(self, name, content);
    }
    if (used < given.count)
        FAULT(self->work, "the macro \"%s\" does not take these arguments", macro->value.text.data);
}

static value call_macro(runner *self, value macro, arguments given) {
    const scope *home = self->scope;
    while (home->caller && home->number != macro.index && work_spend(self->work, 1))
        home = home->caller;
    scope inner, *outer = open_scope(self, &inner, home);
    bind_parameters(self, macro.macro, given);
    const size_t place = out_place(self->work);
    run(self, macro.macro->second);
    self->scope = outer;
    return out_take(self->work, place);
}

static arguments push_arguments(runner *self, const node *list) {
    const size_t start = self->pending_count;
    for (const node *at = list; at && self->work->status == FERRY_OK; at = at->next) {
        const bool named = at->kind == NODE_KEYWORD;
        const value content = evaluate(self, named ? at->first : at);
        if (self->pending_count == MAX_BINDINGS)
            work_fail(self->work, FERRY_OVER_LIMIT, "a call has too many arguments");
        else
            self->pending[self->pending_count++] =
                (binding){named ? at->value.text.data : NULL, content};
    }
    return (arguments){self->pending + start, self->pending_count - start};
}

/* A call, a filter or a test. */
static value call(runner *self, const node *expression) {
    context *work = self->work;
    const node *head = expression->first;
    const bool method = expression->kind == NODE_CALL && head->kind == NODE_ATTRIBUTE;
    const value operand = evaluate(self, method ? head->first : head);
    const value callee = method ? value_attribute(work, operand, head->value) : operand;
    const arguments given = push_arguments(self, expression->second);
    value result;
    work->line = expression->line;
    if (work->status != FERRY_OK)
        result = UNDEFINED;
    else if (expression->kind == NODE_FILTER)
        result = apply_filter(work, expression->value, operand, given);
    else if (expression->kind == NODE_TEST)
        result = apply_test(work, expression->value, operand, given);
    else if (callee.kind == VALUE_FUNCTION)
        result = callee.function(work, operand, given);
    else if (callee.kind == VALUE_MACRO)
        result = call_macro(self, callee, given);
    else
        result = method ? refuse_builtin(work, "method", head->value)
                        : value_refuse(work, callee, "call");
    self->pending_count -= given.count;
    return result;
}

static value make_list(runner *self, const node *expression) {
    const value list = value_new_list(self->work, expression->value.kind);
    for (const node *at = expression->first; at && self->work->status == FERRY_OK; at = at->next) {
        const value item = evaluate(self, at);
        if (list.kind != VALUE_DICT) {
            value_append(self->work, list, item);
            continue;
        }
        at = at->next;
        value_set(self->work, list, item, evaluate(self, at));
    }
    return list;
}

static value slice(runner *self, value holder, const node *bounds) {
    const value start = evaluate(self, bounds), stop = evaluate(self, bounds->next);
    return value_slice(self->work, holder, start, stop, evaluate(self, bounds->next->next));
}

static value evaluate_node(runner *self, const node *at) {
    context *work = self->work;
    switch (at->kind) {
    case NODE_CONSTANT:
        return at->value;
    case NODE_NAME:
        return look_up(self, at->value);
    case NODE_LIST:
        return make_list(self, at);
    case NODE_CALL:
    case NODE_FILTER:
    case NODE_TEST:
        return call(self, at);
    case NODE_CAPTURE: {
        const size_t place = out_place(work);
        run_in_scope(self, at->first);
        return out_take(work, place);
    }
    default:
        break;
    }
    const value first = evaluate(self, at->first);
    switch (at->kind) {
    case NODE_ATTRIBUTE:
        return value_attribute(work, first, at->value);
    case NODE_ITEM:
        return value_item(work, first, evaluate(self, at->second));
    case NODE_SLICE:
        return slice(self, first, at->second);
    case NODE_OPERATOR:
        return value_operate(work, at->value.text.data, first, evaluate(self, at->second));
    case NODE_NOT:
        return BOOLEAN(!value_truth(first));
    case NODE_CHOICE:
        return evaluate(self, value_truth(first) ? at->second : at->third);
    default:
        return value_truth(first) == (at->kind == NODE_OR) ? first : evaluate(self, at->second);
    }
}

static value evaluate(runner *self, const node *expression) {
    if (!expression || !work_enter(self->work))
        return UNDEFINED;
    self->work->line = expression->line;
    const value result = evaluate_node(self, expression);
    self->work->depth--;
    return self->work->status == FERRY_OK ? result : UNDEFINED;
}

static value loop_items(runner *self, const node *loop) {
    const value sequence = evaluate(self, loop->second);
    if (!loop->second->next)
        return value_is_list(sequence) ? sequence
                                       : filter_list(self->work, sequence, (arguments){0});
    const value_list items = value_items(self->work, sequence);
    const value kept = value_new_list(self->work, VALUE_LIST);
    scope inner, *outer = open_scope(self, &inner, self->scope);
    for (size_t i = 0; i < items.count && work_spend(self->work, 1); i++) {
        assign(self, loop->first, items.data[i]);
        if (value_truth(evaluate(self, loop->second->next)))
            value_append(self->work, kept, items.data[i]);
    }
    self->scope = outer;
    return kept;
}

static const node *run_loop(runner *self, const node *loop) {
    const value items = loop_items(self, loop);
    const node *jump = NULL;
    bool finished_one = false; /* Jinja runs the `else` unless a round came to its end */
    for (size_t i = 0; work_spend(self->work, 1) && i < items.list->count &&
                       (!jump || jump->kind == NODE_CONTINUE);
         i++) {
        scope inner, *outer = open_scope(self, &inner, self->scope);
        assign(self, loop->first, items.list->data[i]);
        set_variable(self, "loop", (value){VALUE_LOOP, .list = items.list, .index = i});
        jump = run(self, loop->third);
        finished_one |= !jump;
        self->scope = outer;
    }
    return finished_one ? NULL : run_in_scope(self, loop->otherwise);
}

static const node *run_statement(runner *self, const node *at) {
    context *work = self->work;
    const size_t place = out_place(work);
    switch (at->kind) {
    case NODE_IF:
        return run(self, value_truth(evaluate(self, at->first)) ? at->second : at->third);
    case NODE_FOR:
        return run_loop(self, at);
    case NODE_BREAK:
    case NODE_CONTINUE:
        return at;
    case NODE_SET:
        assign(self, at->first, evaluate(self, at->second));
        break;
    case NODE_MACRO:
        set_variable(self, at->value.text.data,
                     (value){VALUE_MACRO, .macro = at, .index = self->scope->number});
        break;
    case NODE_GENERATION:
        run_in_scope(self, at->first);
        work_spend(work, (out_place(work) - place) / 16);
        for (size_t i = place; i < out_place(work); i++)
            work->out.marks.data[i] |= MARK_TURN;
        break;
    default:
        emit_value(work, evaluate(self, at));
    }
    return NULL;
}

static const node *run(runner *self, const node *statements) {
    if (!work_enter(self->work))
        return NULL;
    const node *jump = NULL;
    for (const node *at = statements; at && !jump && work_spend(self->work, 1); at = at->next)
        jump = run_statement(self, at);
    self->work->depth--;
    return jump;
}

void template_run(context *work, const node *statements, value globals) {
    runner *self = malloc(sizeof *self);
    if (!self) {
        work_fail(work, FERRY_NO_MEMORY, "out of memory");
        return;
    }
    scope top = {.variables = self->variables};
    self->work = work;
    self->globals = globals;
    self->scope = &top;
    self->scope_count = self->pending_count = 0;
    run(self, statements);
    free(self);
}
