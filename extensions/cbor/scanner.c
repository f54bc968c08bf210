/* One linear pass over CBOR. Definite-length containers only add to a count of pending items, so
 * the stack holds just the open extents. */
#include "extensions/cbor/scanner.h"

#include "extensions/cbor/codec.h"

typedef struct open_extent {
    item_kind kind; /* ITEM_TAG for a mark, else the major type of the indefinite-length item */
    size_t index, outer_pending_count;
} open_extent;

typedef struct scanner {
    input_index *index;
    reader *input;
    vector stack;         /* of open_extent */
    size_t pending_count; /* items that the innermost open extent still requires */
    size_t available_extents;
} scanner;

static vector *get_extents(const scanner *self, item_kind kind) {
    return kind == ITEM_TAG ? &self->index->marks.extents : &self->index->indefinite_items.extents;
}

static bool is_mark(const item_head *head) {
    return head->kind == ITEM_TAG && head->argument == TAG_SHAREABLE;
}

/* Requires that a container's `argument` is no more than the size of the input. */
static size_t count_children(const item_head *head) {
    switch (head->kind) {
    case ITEM_TAG: return 1;
    case ITEM_ARRAY: return head->argument;
    case ITEM_MAP: return 2 * head->argument;
    default: return 0;
    }
}

static scan_result push_extent(scanner *self, item_kind kind) {
    if (!self->available_extents--) return SCAN_OVER_LIMIT;
    vector *extents = get_extents(self, kind);
    open_extent opened = {kind, VECTOR_COUNT(extents, extent), self->pending_count};
    self->pending_count = kind == ITEM_TAG;
    return vector_append(extents, &(extent){.start = self->input->cursor}, sizeof(extent)) &&
                   vector_append(&self->stack, &opened, sizeof opened)
               ? SCAN_OK
               : SCAN_NO_MEMORY;
}

static scan_result scan_head(scanner *self) {
    item_head head;
    item_read(self->input, &head);
    self->pending_count--;
    if (head.kind == ITEM_TRUNCATED) return SCAN_TRUNCATED;
    if (head.kind == ITEM_MALFORMED || head.kind == ITEM_BREAK) return SCAN_MALFORMED;
    if (head.kind == ITEM_INDEFINITE) return push_extent(self, (item_kind)head.argument);
    if (is_mark(&head)) return push_extent(self, ITEM_TAG);
    size_t remaining = reader_get_remaining(self->input);
    bool is_container = head.kind == ITEM_ARRAY || head.kind == ITEM_MAP;
    if (is_container && head.argument > remaining) return SCAN_TRUNCATED;
    self->pending_count += count_children(&head);
    return self->pending_count > remaining ? SCAN_TRUNCATED : SCAN_OK;
}

/* With no item pending: closes the innermost extent, or counts its next child. */
static scan_result advance_extent(scanner *self) {
    const open_extent *top = (open_extent *)(void *)(self->stack.data + self->stack.size) - 1;
    extent *current = &VECTOR_ITEMS(get_extents(self, top->kind), extent)[top->index];
    if (top->kind != ITEM_TAG) {
        if (!reader_get_remaining(self->input)) return SCAN_TRUNCATED;
        uint8_t initial_byte = *self->input->cursor;
        if (initial_byte != BYTE_BREAK) {
            current->child_count++;
            self->pending_count = 1;
            bool is_chunk = initial_byte >> 5 == top->kind && (initial_byte & 31) != 31;
            return top->kind >= ITEM_ARRAY || is_chunk ? SCAN_OK : SCAN_MALFORMED;
        }
        if (top->kind == ITEM_MAP && current->child_count % 2) return SCAN_MALFORMED;
        self->input->cursor++;
    }
    current->end = self->input->cursor;
    self->pending_count = top->outer_pending_count;
    self->stack.size -= sizeof *top;
    return SCAN_OK;
}

scan_result scanner_build_index(input_index *index, reader *input, size_t max_extents) {
    open_extent inline_stack[16];
    scanner self = {index, input, VECTOR_IN(inline_stack), 1, max_extents};
    scan_result result = SCAN_OK;
    while (!result && (self.pending_count || self.stack.size)) {
        const uint8_t *start = input->cursor;
        result = self.pending_count ? scan_head(&self) : advance_extent(&self);
        if (result) input->cursor = start;
    }
    vector_free(&self.stack);
    return result;
}

void scanner_free_index(input_index *index) {
    vector_free(&index->marks.extents);
    vector_free(&index->indefinite_items.extents);
}

static int compare_start(const void *start, const void *entry) {
    const uint8_t *left = start, *right = ((const extent *)entry)->start;
    return (left > right) - (left < right);
}

extent *scanner_find_extent(extent_list *list, const uint8_t *start) {
    extent *extents = VECTOR_ITEMS(&list->extents, extent);
    size_t count = VECTOR_COUNT(&list->extents, extent);
    extent *match = list->hint < count && extents[list->hint].start == start
                        ? &extents[list->hint]
                        : bsearch(start, extents, count, sizeof *extents, compare_start);
    list->hint = (size_t)(match - extents) + 1;
    return match;
}

void scanner_skip_item(input_index *index, reader *input) {
    for (size_t pending_count = 1; pending_count; pending_count--) {
        item_head head;
        item_read(input, &head);
        if (is_mark(&head))
            input->cursor = scanner_find_extent(&index->marks, input->cursor)->end;
        else if (head.kind == ITEM_INDEFINITE)
            input->cursor = scanner_find_extent(&index->indefinite_items, input->cursor)->end;
        else
            pending_count += count_children(&head);
    }
}
