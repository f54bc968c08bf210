/* Enumerates frozen areas and their holders. */
#include "heap/frozen/survey.h"

#include "heap/state.h"

typedef struct survey {
    area_visitor *visit_area;
    holding_visitor *visit_holding;
    void *context;
} survey;

static area_summary summarize(const frozen_area *area) {
    return (area_summary){area->start, area->root, area->bytes};
}

area_summary frozen_describe_area(const void *pointer) { return summarize(area_find(pointer)); }

static void visit_area(const frozen_area *area, void *context) {
    const survey *request = context;
    area_summary summary = summarize(area);
    request->visit_area(request->context, &summary);
}

void frozen_visit_areas(area_visitor *visit, void *context) {
    areas_visit(visit_area, &(survey){.visit_area = visit, .context = context});
}

void frozen_visit_held_areas(const heap *h, area_visitor *visit, void *context) {
    const area_table *table = h->frozen ? h->frozen->table : nullptr;
    for (size_t i = 0; table && i <= table->mask; i++)
        if (table->entries[i].key)
            visit_area(table->entries[i].area, &(survey){.visit_area = visit, .context = context});
}

static void visit_holder(frozen_references *references, void *context) {
    const survey *request = context;
    for (size_t i = 0; i <= references->table->mask; i++) {
        size_t key = load_acquire(&references->table->entries[i].key);
        if (key)
            request->visit_holding(request->context, (const void *)(frozen_range.start + key),
                                   load_relaxed(&references->owner));
    }
}

void frozen_visit_holdings(holding_visitor *visit, void *context) {
    frozen_visit_holders(visit_holder, &(survey){.visit_holding = visit, .context = context});
}
