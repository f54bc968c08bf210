/* Joins the lists of frozen areas, holders and published names by the areas' addresses. */
#include "runtime/diagnostics/inspect_frozen.h"

#include "base/pointer_index.h"
#include "base/vector.h"
#include "heap/frozen/survey.h"
#include "heap/type.h"

typedef struct area_use {
    uint32_t area_index;
    cay_port holder;    /* the zero port for a name */
    size_t name_offset; /* in `text` */
} area_use;

typedef struct frozen_survey {
    pointer_index starts;
    vector areas; /* a cay_frozen_info for each start */
    vector uses, text;
    isolate_finder *find_isolate;
    void *context;
} frozen_survey;

static cay_frozen_info *get_areas(const frozen_survey *survey) {
    return VECTOR_ITEMS(&survey->areas, cay_frozen_info);
}

static void add_area(void *context, const area_summary *area) {
    frozen_survey *survey = context;
    cay_frozen_info info = {
        .address = (uintptr_t)area->root, .type = type_name_of(area->root), .bytes = area->bytes};
    pointer_index_add(&survey->starts, area->start);
    vector_append(&survey->areas, &info, sizeof info);
}

static void add_holder(void *context, const void *start, const void *owner) {
    frozen_survey *survey = context;
    uint32_t index = pointer_index_find(&survey->starts, start);
    cay_isolate_info *holder = survey->find_isolate(survey->context, owner);
    if (index == POINTER_INDEX_ABSENT || !holder) return;
    holder->frozen_bytes += get_areas(survey)[index].bytes;
    get_areas(survey)[index].holder_count++;
    vector_append(&survey->uses, &(area_use){index, holder->inbox, 0}, sizeof(area_use));
}

static void add_name(void *context, const void *start, const char *name) {
    frozen_survey *survey = context;
    uint32_t index = pointer_index_find(&survey->starts, start);
    if (index == POINTER_INDEX_ABSENT) return;
    get_areas(survey)[index].name_count++;
    vector_append(&survey->uses, &(area_use){index, {}, survey->text.size}, sizeof(area_use));
    vector_append(&survey->text, name, strlen(name) + 1);
}

/* The block holds the areas, then each one's holders and names, then the names' text. */
static cay_frozen_info *assemble_areas(const frozen_survey *survey) {
    static_assert(sizeof(cay_port) == sizeof(char *));
    size_t use_count = VECTOR_COUNT(&survey->uses, area_use);
    cay_frozen_info *areas =
        malloc(survey->areas.size + use_count * sizeof(cay_port) + survey->text.size);
    if (!areas) return nullptr;
    char *next = (char *)(areas + survey->starts.count);
    for (size_t i = 0; i < survey->starts.count; i++) {
        areas[i] = get_areas(survey)[i];
        areas[i].holders = (const cay_port *)(void *)next;
        areas[i].names = (const char *const *)(areas[i].holders + areas[i].holder_count);
        next = (char *)(areas[i].names + areas[i].name_count);
        areas[i].holder_count = areas[i].name_count = 0;
    }
    if (survey->text.size) memcpy(next, survey->text.data, survey->text.size);
    for (size_t i = 0; i < use_count; i++) {
        const area_use *use = &VECTOR_ITEMS(&survey->uses, area_use)[i];
        cay_frozen_info *area = &areas[use->area_index];
        /* NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): `area_index` is below the count */
        if (use->holder.id)
            ((cay_port *)area->holders)[area->holder_count++] = use->holder;
        else
            ((const char **)area->names)[area->name_count++] = next + use->name_offset;
        /* NOLINTEND(clang-analyzer-core.uninitialized.Assign) */
    }
    return areas;
}

bool inspect_frozen(cay_inspection *inspection, isolate_finder *find_isolate, void *context) {
    frozen_survey survey = {.find_isolate = find_isolate, .context = context};
    frozen_visit_areas(add_area, &survey);
    bool is_complete = !survey.starts.failed && !survey.areas.failed;
    if (is_complete && survey.starts.count) {
        frozen_visit_holdings(add_holder, &survey);
        frozen_visit_publications(add_name, &survey);
        is_complete = !survey.uses.failed && !survey.text.failed &&
                      (inspection->frozen = assemble_areas(&survey));
        inspection->frozen_count = survey.starts.count;
    }
    pointer_index_free(&survey.starts);
    vector_free(&survey.areas);
    vector_free(&survey.uses);
    vector_free(&survey.text);
    return is_complete;
}
