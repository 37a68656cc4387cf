/* interpreter [LIMIT]: compiles a small language to stack code and runs it.

   `a = E;` assigns, `[E] = E;` stores to the array, `? E { ... }` is "if", `@ E { ... }` is "while" and
   `! E;` prints. Variables are single letters, and `n` starts as LIMIT. */
#include "common.h"

/* Counts the primes below n with a sieve, then finds the longest Collatz chain that starts below n / 32. */
static const char script[] = "i = 2; @ i < n { ? [i] < 1 { c = c + 1; j = i * i; @ j < n { [j] = 1; j = j + i; } } i = i + 1; }"
                             "! c;"
                             "i = 1; @ i < n / 32 { x = i; s = 0;"
                             "  @ 1 < x { o = x % 2; ? o { x = 3 * x + 1; } ? 1 - o { x = x / 2; } s = s + 1; }"
                             "  ? b < s { b = s; w = i; } i = i + 1; }"
                             "! w; ! b;";

enum opcode { PUSH, GET, SET, LOAD, STORE, LESS, ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, JUMP, JUMP_IF_ZERO, PRINT, HALT };
enum { CODE_SIZE = 512, STACK_SIZE = 64 };

struct instruction {
    enum opcode opcode;
    int operand;
};

struct compiler {
    const char *source;
    struct instruction code[CODE_SIZE];
    int length;
};

struct machine {
    int64_t stack[STACK_SIZE], variables[26], *array;
    int depth, array_length;
};

static int emit(struct compiler *c, enum opcode opcode, int operand) {
    if (c->length == CODE_SIZE)
        fail("the script is too long");
    c->code[c->length] = (struct instruction){opcode, operand};
    return c->length++;
}

static char peek(struct compiler *c) {
    while (*c->source == ' ')
        c->source++;
    return *c->source;
}

static int accept(struct compiler *c, char token) {
    if (peek(c) != token)
        return 0;
    c->source++;
    return 1;
}

static void expect(struct compiler *c, char token) {
    if (!accept(c, token))
        fail("syntax error");
}

static int variable(struct compiler *c) {
    if (peek(c) < 'a' || peek(c) > 'z')
        fail("expected a variable");
    return *c->source++ - 'a';
}

static void expression(struct compiler *c, int lowest_precedence) {
    static const struct {
        char token;
        int precedence;
        enum opcode opcode;
    } operators[] = {{'*', 2, MULTIPLY}, {'/', 2, DIVIDE}, {'%', 2, REMAINDER}, {'+', 1, ADD}, {'-', 1, SUBTRACT}, {'<', 0, LESS}};

    if (accept(c, '[')) {
        expression(c, 0);
        expect(c, ']');
        emit(c, LOAD, 0);
    } else if (peek(c) >= '0' && peek(c) <= '9') {
        int value = 0;
        while (*c->source >= '0' && *c->source <= '9')
            value = 10 * value + *c->source++ - '0';
        emit(c, PUSH, value);
    } else {
        emit(c, GET, variable(c));
    }
    for (size_t i = 0; i < sizeof operators / sizeof *operators;) {
        if (operators[i].precedence >= lowest_precedence && accept(c, operators[i].token)) {
            expression(c, operators[i].precedence + 1);
            emit(c, operators[i].opcode, 0);
            i = 0;
        } else {
            i++;
        }
    }
}

static void statement(struct compiler *c) {
    int is_loop = accept(c, '@');
    if (is_loop || accept(c, '?')) {
        int start = c->length;
        expression(c, 0);
        int skip = emit(c, JUMP_IF_ZERO, 0);
        expect(c, '{');
        while (!accept(c, '}'))
            statement(c);
        if (is_loop)
            emit(c, JUMP, start);
        c->code[skip].operand = c->length;
        return;
    }
    if (accept(c, '!')) {
        expression(c, 0);
        emit(c, PRINT, 0);
    } else if (accept(c, '[')) {
        expression(c, 0);
        expect(c, ']');
        expect(c, '=');
        expression(c, 0);
        emit(c, STORE, 0);
    } else {
        int target = variable(c);
        expect(c, '=');
        expression(c, 0);
        emit(c, SET, target);
    }
    expect(c, ';');
}

static void push(struct machine *m, int64_t value) {
    if (m->depth == STACK_SIZE)
        fail("stack overflow");
    m->stack[m->depth++] = value;
}

static int64_t pop(struct machine *m) { return m->stack[--m->depth]; }

static int64_t *element(struct machine *m, int64_t index) {
    if (index < 0 || index >= m->array_length)
        fail("index out of range");
    return &m->array[index];
}

static void run(struct machine *m, const struct instruction *code) {
    for (int pc = 0;;) {
        struct instruction instruction = code[pc++];
        int64_t right;
        switch (instruction.opcode) {
        case PUSH: push(m, instruction.operand); break;
        case GET: push(m, m->variables[instruction.operand]); break;
        case SET: m->variables[instruction.operand] = pop(m); break;
        case LOAD: push(m, *element(m, pop(m))); break;
        case STORE: right = pop(m); *element(m, pop(m)) = right; break;
        case LESS: right = pop(m); push(m, pop(m) < right); break;
        case ADD: right = pop(m); push(m, pop(m) + right); break;
        case SUBTRACT: right = pop(m); push(m, pop(m) - right); break;
        case MULTIPLY: right = pop(m); push(m, pop(m) * right); break;
        case DIVIDE: right = pop(m); push(m, pop(m) / right); break;
        case REMAINDER: right = pop(m); push(m, pop(m) % right); break;
        case JUMP: pc = instruction.operand; break;
        case JUMP_IF_ZERO: if (pop(m) == 0) pc = instruction.operand; break;
        case PRINT: printf("%lld\n", (long long)pop(m)); break;
        case HALT: return;
        }
    }
}

int main(int argc, char **argv) {
    int limit = size_argument(argc, argv, 1, 80000);
    struct compiler *compiler = allocate(1, sizeof *compiler);
    compiler->source = script;
    while (peek(compiler))
        statement(compiler);
    emit(compiler, HALT, 0);

    struct machine *machine = allocate(1, sizeof *machine);
    machine->array = allocate(limit, sizeof *machine->array);
    machine->array_length = limit;
    machine->variables['n' - 'a'] = limit;
    run(machine, compiler->code);
    free(machine->array);
    free(machine);
    free(compiler);
    return 0;
}
