/* Reads .eh_frame_hdr and .eh_frame, as the Linux Standard Base and section 6.4 of DWARF 4 lay them
 * out. It follows only the frame pointer and the return address, and gives up on a frame that takes
 * an expression to find. No read leaves the segment that the tables lie in. */
#include "inspect/cfi.h"

#include "base/compiler.h"
#include "inspect/machine.h"
#include "inspect/objects.h"

/* How an address is stored: a format in the low four bits, and what it is relative to. */
enum {
    FORMAT = 0x0f,
    NATIVE = 0x00,
    UNSIGNED_4 = 0x03,
    UNSIGNED_8 = 0x04,
    SIGNED_4 = 0x0b,
    SIGNED_8 = 0x0c,
    RELATIVE_TO = 0x70,
    TO_ITSELF = 0x10,
    TO_TABLE = 0x30
};

/* The instructions, DW_CFA_*. The last three carry an operand in their low six bits. */
enum {
    NOP = 0x00,
    ADVANCE_LOC1 = 0x02,
    ADVANCE_LOC2,
    ADVANCE_LOC4,
    OFFSET_EXTENDED,
    RESTORE_EXTENDED,
    UNDEFINED,
    SAME_VALUE,
    REGISTER,
    REMEMBER_STATE,
    RESTORE_STATE,
    DEF_CFA,
    DEF_CFA_REGISTER,
    DEF_CFA_OFFSET,
    DEF_CFA_EXPRESSION,
    EXPRESSION,
    OFFSET_EXTENDED_SF,
    DEF_CFA_SF,
    DEF_CFA_OFFSET_SF,
    VAL_OFFSET,
    VAL_OFFSET_SF,
    VAL_EXPRESSION,
    NEGATE_RA_STATE = 0x2d,
    GNU_ARGS_SIZE,
    ADVANCE_LOC = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0
};

enum { OPERAND = 0x3f, MOST_REMEMBERED = 8 };
#define NO_REGISTER UINT64_MAX

/* Once it has failed, it is at its end, and all reads give 0. */
struct reader {
    uintptr_t at, end;
    bool failed;
};

/* What the functions of one object file have in common: a CIE. */
struct common {
    uint64_t code_unit, data_unit, return_register;
    uint8_t encoding;
    bool augmented;
    struct reader program;
};

struct interpreter {
    const struct common *common;
    uintptr_t location;
    struct weft__frame_rule rule, initial, remembered[MOST_REMEMBERED];
    size_t depth;
};

static uint64_t fail(struct reader *reader) {
    reader->at = reader->end;
    reader->failed = true;
    return 0;
}

static struct reader take(struct reader *reader, uint64_t size) {
    if (size > reader->end - reader->at) size = fail(reader);
    reader->at += size;
    return (struct reader){reader->at - size, reader->at, reader->failed};
}

static uint64_t read_fixed(struct reader *reader, size_t size) {
    uint64_t value = 0;
    struct reader bytes = take(reader, size);
    if (bytes.at && !bytes.failed) memcpy(&value, (const void *)bytes.at, size);
    return value;
}

static uint8_t read_byte(struct reader *reader) {
    return (uint8_t)read_fixed(reader, 1);
}

/* LEB128. A negative number comes back in two's complement. */
static uint64_t read_number(struct reader *reader, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 7; shift < 64; shift += 7) {
        uint8_t byte = read_byte(reader);
        value |= (uint64_t)(byte & 0x7f) << (shift - 7);
        if (!(byte & 0x80)) return is_signed && byte & 0x40 ? value | UINT64_MAX << shift : value;
    }
    return fail(reader);
}

static uint64_t read_unsigned(struct reader *reader) {
    return read_number(reader, false);
}

static uintptr_t read_address(struct reader *reader, unsigned encoding) {
    uintptr_t base = (encoding & RELATIVE_TO) == TO_ITSELF ? reader->at : 0;
    switch (encoding & FORMAT) {
    case NATIVE:
    case UNSIGNED_8:
    case SIGNED_8:
        return base + read_fixed(reader, 8);
    case UNSIGNED_4:
        return base + read_fixed(reader, 4);
    case SIGNED_4:
        return base + (uintptr_t)(int32_t)read_fixed(reader, 4);
    default:
        return fail(reader);
    }
}

static struct reader reader_at(const struct dl_phdr_info *object, uintptr_t address) {
    uintptr_t end = weft__segment_end(object, address);
    return (struct reader){end ? address : 0, end, !end};
}

static struct reader entry_at(const struct dl_phdr_info *object, uintptr_t address) {
    struct reader reader = reader_at(object, address);
    return take(&reader, read_fixed(&reader, 4));
}

/* The address of the last entry that starts at or before `pc`, or 0. */
static uintptr_t search_table(const struct dl_phdr_info *object, uintptr_t pc) {
    const Elf64_Phdr *segment = weft__segment_of_type(object, PT_GNU_EH_FRAME);
    if (!segment) return 0;
    uintptr_t table = object->dlpi_addr + segment->p_vaddr;
    struct reader header = reader_at(object, table);
    uint8_t version = read_byte(&header);
    uint8_t start_encoding = read_byte(&header);
    uint8_t count_encoding = read_byte(&header);
    if (version != 1 || read_byte(&header) != (TO_TABLE | SIGNED_4)) return 0;
    read_address(&header, start_encoding);

    uintptr_t found = 0;
    for (size_t low = 0, high = read_address(&header, count_encoding); low < high;) {
        size_t middle = low + (high - low) / 2;
        struct reader row = header;
        take(&row, middle * 8);
        if (table + read_address(&row, SIGNED_4) > pc) {
            high = middle;
        } else {
            found = table + read_address(&row, SIGNED_4);
            low = middle + 1;
        }
    }
    return found;
}

static struct common read_common(struct reader entry) {
    struct common common = {0};
    take(&entry, 4);
    uint8_t version = read_byte(&entry);
    struct reader letters = entry;
    while (read_byte(&entry)) continue;
    common.code_unit = read_unsigned(&entry);
    common.data_unit = read_number(&entry, true);
    common.return_register = version == 1 ? read_byte(&entry) : read_unsigned(&entry);
    common.augmented = read_byte(&letters) == 'z';
    if (common.augmented) {
        struct reader data = take(&entry, read_unsigned(&entry));
        for (uint8_t letter; (letter = read_byte(&letters));) {
            if (letter == 'R') common.encoding = read_byte(&data);
            if (letter == 'P') read_address(&data, read_byte(&data));
            if (letter == 'L') read_byte(&data);
        }
    }
    common.program = entry;
    return common;
}

static void set_saved(struct interpreter *state, uint64_t number, struct weft__saved saved) {
    if (number == WEFT__DWARF_FP) state->rule.fp = saved;
    if (number == state->common->return_register) state->rule.return_address = saved;
}

static void restore(struct interpreter *state, uint64_t number) {
    set_saved(state, number,
              number == WEFT__DWARF_FP ? state->initial.fp : state->initial.return_address);
}

static int64_t read_scaled(struct interpreter *state, struct reader *program, bool is_signed) {
    return (int64_t)(read_number(program, is_signed) * state->common->data_unit);
}

/* The instructions that say where register `number` is. */
static void place_register(struct interpreter *state, struct reader *program, unsigned code,
                           uint64_t number) {
    struct weft__saved saved = {WEFT__UNTRACKED};
    switch (code) {
    case OFFSET_EXTENDED:
    case OFFSET_EXTENDED_SF:
        saved.how = WEFT__IN_FRAME;
        saved.offset = read_scaled(state, program, code == OFFSET_EXTENDED_SF);
        break;
    case RESTORE_EXTENDED:
        restore(state, number);
        return;
    case UNDEFINED:
        saved.how = WEFT__UNDEFINED;
        break;
    case SAME_VALUE:
        saved.how = WEFT__KEPT;
        break;
    case REGISTER:
    case VAL_OFFSET:
    case VAL_OFFSET_SF:
        read_unsigned(program);
        break;
    case EXPRESSION:
    case VAL_EXPRESSION:
        take(program, read_unsigned(program));
        break;
    default:
        fail(program);
    }
    set_saved(state, number, saved);
}

static void step(struct interpreter *state, struct reader *program) {
    struct weft__frame_rule *rule = &state->rule;
    uint64_t unit = state->common->code_unit;
    unsigned code = read_byte(program);
    unsigned operand = code & OPERAND;
    switch (code > OPERAND ? code - operand : code) {
    case NOP:
    case NEGATE_RA_STATE:
        break;
    case GNU_ARGS_SIZE:
        read_unsigned(program);
        break;
    case ADVANCE_LOC:
        state->location += operand * unit;
        break;
    case ADVANCE_LOC1:
    case ADVANCE_LOC2:
    case ADVANCE_LOC4:
        state->location += read_fixed(program, 1U << (code - ADVANCE_LOC1)) * unit;
        break;
    case REMEMBER_STATE:
        if (state->depth == MOST_REMEMBERED)
            fail(program);
        else
            state->remembered[state->depth++] = *rule;
        break;
    case RESTORE_STATE:
        if (!state->depth)
            fail(program);
        else
            *rule = state->remembered[--state->depth];
        break;
    case DEF_CFA:
        rule->base = read_unsigned(program);
        rule->offset = (int64_t)read_unsigned(program);
        break;
    case DEF_CFA_SF:
        rule->base = read_unsigned(program);
        rule->offset = read_scaled(state, program, true);
        break;
    case DEF_CFA_REGISTER:
        rule->base = read_unsigned(program);
        break;
    case DEF_CFA_OFFSET:
        rule->offset = (int64_t)read_unsigned(program);
        break;
    case DEF_CFA_OFFSET_SF:
        rule->offset = read_scaled(state, program, true);
        break;
    case DEF_CFA_EXPRESSION:
        take(program, read_unsigned(program));
        rule->base = NO_REGISTER;
        break;
    case OFFSET:
        place_register(state, program, OFFSET_EXTENDED, operand);
        break;
    case RESTORE:
        restore(state, operand);
        break;
    default:
        place_register(state, program, code, read_unsigned(program));
    }
}

static bool run(struct interpreter *state, struct reader program) {
    while (program.at < program.end && state->location <= state->rule.pc) step(state, &program);
    return !program.failed;
}

static void find_rule(const struct dl_phdr_info *object, void *arg) {
    struct weft__frame_rule *rule = arg;
    struct reader entry = entry_at(object, search_table(object, rule->pc));
    uintptr_t start = entry.at;
    struct common common = read_common(entry_at(object, start - read_fixed(&entry, 4)));
    rule->function = read_address(&entry, common.encoding);
    if (rule->pc - rule->function >= read_address(&entry, common.encoding & FORMAT)) return;
    if (common.augmented) take(&entry, read_unsigned(&entry));

    struct interpreter state = {.common = &common, .location = rule->function, .rule = *rule};
    if (!run(&state, common.program)) return;
    state.initial = state.rule;
    if (!run(&state, entry)) return;
    *rule = state.rule;
    rule->known = rule->base == WEFT__DWARF_SP || rule->base == WEFT__DWARF_FP;
}

struct weft__frame_rule weft__frame_rule_at(uintptr_t pc) {
    struct weft__frame_rule rule = {.pc = pc, .base = NO_REGISTER};
    weft__visit_object_at(pc, find_rule, &rule);
    return rule;
}
