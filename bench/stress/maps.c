/* Steps for maps and weak maps. A key is an integer, a string, or a record identified by its stamp.
 * Clones and copies of a record share the stamp, so a map gets only one of them. */
#include "mutator.h"

#include <inttypes.h>
#include <stdlib.h>

enum { KEY_INTEGER, KEY_TEXT, KEY_RECORD, KEY_KINDS, KEY_TEXT_BYTES = 48 };

static void *encode_key(uint64_t number, unsigned kind) {
    return cay_from_int((int64_t)((number & UINT64_MAX >> 4) * KEY_KINDS + kind));
}

static unsigned get_key_kind(const void *code) { return (unsigned)(cay_to_int(code) % KEY_KINDS); }

static int64_t get_key_number(const void *code) { return cay_to_int(code) / KEY_KINDS; }

static size_t format_key(const void *code, char text[KEY_TEXT_BYTES]) {
    int64_t number = get_key_number(code);
    return (size_t)snprintf(text, KEY_TEXT_BYTES, "%0*" PRId64, (int)(number % 40), number);
}

/* A text key is a new string each time. */
static void *create_plain_key(const void *code) {
    if (get_key_kind(code) == KEY_INTEGER) return cay_from_int(get_key_number(code));
    char text[KEY_TEXT_BYTES];
    return cay_string_from(text, format_key(code, text));
}

shadow **find_entry_by_key(value map, const void *key) {
    void *code;
    if (cay_is_int(key)) {
        code = encode_key((uint64_t)cay_to_int(key), KEY_INTEGER);
    } else if (cay_as(cay_string, key)) {
        code = encode_key(strtoull(cay_chars(key), NULL, 10), KEY_TEXT);
    } else {
        const cay_type *type = cay_type_of(key);
        EXPECT(type && type->field_count >= 2);
        const char *stamp = (const char *)key + type->fields[type->field_count - 2].offset;
        code = encode_key(*(const uint64_t *)(const void *)stamp, KEY_RECORD);
    }
    shadow **entry = entry_find(map.model, code);
    if (!entry) report_mismatch("a map contains a key that its shadow does not");
    return entry;
}

/* One of the map's entries, with its key. */
static shadow **pick_entry(mutator *m, value map, void **key) {
    shadow **entry =
        &map.model->slots[random_below(&m->rng, map.model->count / ENTRY_SLOTS) * ENTRY_SLOTS];
    if (get_key_kind(entry[ENTRY_CODE]) != KEY_RECORD) {
        *key = create_plain_key(entry[ENTRY_CODE]);
        return entry;
    }
    uint64_t position = 0;
    for (size_t i = 1 + random_below(&m->rng, min_size(map.model->count / ENTRY_SLOTS, 16)); i--;)
        EXPECT(cay_map_next(map.real, &position, key, NULL));
    return find_entry_by_key(map, *key);
}

value map_pick_value(mutator *m, value map) {
    void *key;
    shadow **entry = pick_entry(m, map, &key);
    if (entry[ENTRY_KEY] && one_in(&m->rng, 2)) return check_value(key, entry[ENTRY_KEY]);
    return check_value(cay_map_get(map.real, key), entry[ENTRY_VALUE]);
}

static void set_entry(mutator *m, value map, void *code, value key, value v) {
    shadow **entry = entry_find(map.model, code);
    bool present = entry && entry[ENTRY_KEY] == key.model;
    EXPECT(cay_map_has(map.real, key.real) == present);
    if (!present && (entry || shadow_estimate_bytes(map.model) > 2 * get_max_object_bytes(m)))
        return;
    cay_map_set(map.real, key.real, v.real);
    if (!present) entry = entry_add(map.model, code);
    entry[ENTRY_KEY] = key.model;
    entry[ENTRY_VALUE] = v.model;
    m->allocated_bytes += present ? 0 : 48;
}

static void set_by_record(mutator *m, value map, value key, value v) {
    set_entry(m, map, encode_key(key.model->stamp, KEY_RECORD), key, v);
}

static void *random_plain_code(mutator *m, value map) {
    return encode_key(random_below(&m->rng, 4 + map.model->count / 2),
                      (unsigned)random_below(&m->rng, KEY_RECORD));
}

void map_put(mutator *m, value map, value v) {
    if (one_in(&m->rng, 3)) {
        bool own_key = has_kind(v, RECORD) && one_in(&m->rng, 2);
        set_by_record(m, map, own_key ? v : create_object(m, RECORD), v);
    } else {
        void *code = random_plain_code(m, map);
        set_entry(m, map, code, (value){create_plain_key(code), NULL}, v);
    }
}

void map_fill(mutator *m, value map, size_t count) {
    while (count--) map_put(m, map, create_cell(m, (value){0}, (value){0}));
}

static void look_up_text(mutator *m, value map) {
    void *code = encode_key(random_below(&m->rng, 4 + map.model->count / 2), KEY_TEXT);
    char text[KEY_TEXT_BYTES];
    shadow **entry = entry_find(map.model, code);
    cay_span key = {text, format_key(code, text)};
    if (one_in(&m->rng, 2)) cay_map_prefetch(map.real, &key, 1);
    check_value(cay_map_get_chars(map.real, key.bytes, key.length),
                entry ? entry[ENTRY_VALUE] : NULL);
}

static void remove_while_iterating(mutator *m, value map) {
    size_t seen = 0, count = cay_length(map.real);
    void *key;
    for (uint64_t position = 0; cay_map_next(map.real, &position, &key, NULL); seen++) {
        shadow **entry = find_entry_by_key(map, key);
        if (!one_in(&m->rng, 3)) continue;
        EXPECT(cay_map_remove(map.real, key));
        entry_remove(map.model, entry);
    }
    EXPECT(seen == count);
}

void step_map(mutator *m) {
    value map = pick_object_of_kind(m, MAP);
    size_t choice = random_below(&m->rng, 256);
    if (choice == 0) {
        cay_map_clear(map.real);
        shadow_resize(map.model, 0);
    } else if (choice < 3) {
        remove_while_iterating(m, map);
    } else if (choice < 6) {
        map_fill(m, map, random_size(&m->rng, min_size(m->options.target_live_bytes / 1024, 2000)));
    } else if (choice < 40) {
        look_up_text(m, map);
    } else if (choice < 100 && map.model->count) {
        void *key;
        shadow **entry = pick_entry(m, map, &key);
        value removed = check_value(cay_map_get(map.real, key), entry[ENTRY_VALUE]);
        EXPECT(cay_map_remove(map.real, key) && !cay_map_remove(map.real, key));
        entry_remove(map.model, entry);
        store_randomly(m, removed);
    } else if (choice < 150) {
        value key = pick_object_of_kind(m, RECORD);
        set_by_record(m, map, key, pick_value(m));
    } else {
        map_put(m, map, pick_value(m));
    }
}

/* The key's entry, after checking that Cay agrees. */
static shadow **find_weak_entry(value map, value key, value *entry_value) {
    shadow **entry = entry_find(map.model, encode_key(key.model->stamp, KEY_RECORD));
    if (entry && entry[ENTRY_KEY] != key.model) entry = NULL;
    *entry_value =
        check_value(cay_weak_map_get(map.real, key.real), entry ? entry[ENTRY_VALUE] : NULL);
    return entry;
}

void weak_map_put(value map, value key, value v) {
    void *code = encode_key(key.model->stamp, KEY_RECORD);
    shadow **entry = find_weak_entry(map, key, &(value){0});
    if (!entry && entry_find(map.model, code)) return;
    cay_weak_map_set(map.real, key.real, v.real);
    if (!entry) {
        entry = entry_add(map.model, code);
        map.model->payload++;
    }
    entry[ENTRY_KEY] = key.model;
    entry[ENTRY_VALUE] = v.model;
}

void step_weak_map(mutator *m) {
    value map = pick_object_of_kind(m, WEAK_MAP), key = pick_object_of_kind(m, RECORD), entry_value;
    shadow **entry = find_weak_entry(map, key, &entry_value);
    /* Down a chain, in which each value is the next key. */
    while (has_kind(entry_value, RECORD) && !one_in(&m->rng, 4)) {
        key = entry_value;
        entry = find_weak_entry(map, key, &entry_value);
    }
    if (one_in(&m->rng, 4)) {
        EXPECT(cay_weak_map_remove(map.real, key.real) == (entry != NULL));
        if (entry) entry_remove(map.model, entry);
        map.model->payload -= entry != NULL;
    } else {
        for (size_t links = random_size(&m->rng, 6); links--; m->allocated_bytes += 48) {
            value next = create_cell(m, key, (value){0});
            weak_map_put(map, key, next);
            key = next;
        }
        weak_map_put(map, key, one_in(&m->rng, 2) ? pick_value(m) : create_random_value(m, false));
        m->allocated_bytes += 48;
    }
    if (one_in(&m->rng, 2)) store_randomly(m, entry_value);
}
