/* A record whose array field is indexed in a loop that allocates stays a root, however the loop got
 * the record; and cay_raw has the field's type, size and offset. */
#include <cay/cay.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { YEARS = 100, EXPECTED_SUM = YEARS * (YEARS - 1) / 2 };

CAY_RECORD(series, CAY_FIELD(char, unit), CAY_RAW(long[YEARS], totals), CAY_RAW(char[3], code));

static volatile long first_year = 1900;

[[gnu::noinline]] static void write_report(long year) {
    int line_count = getenv("CAY_DEBUG") ? 2 : 2000;
    for (int line = 0; line < line_count; line++)
        cay_keep(cay_string_format("%ld: %d", year, line));
}

[[gnu::noinline]] static series *make_series(void) {
    series *history = cay_new(series);
    for (int i = 0; i < YEARS; i++) cay_raw(history, totals)[i] = i;
    return history;
}

[[gnu::noinline]] static long sum_and_report(const series *history, long first) {
    long sum = 0;
    for (long year = first; year < first + YEARS; year++) {
        write_report(year);
        sum += cay_raw(history, totals)[year - first];
    }
    return sum;
}

static void test_offset_loop_keeps_record(void **) {
    for (int round = 0; round < 5; round++)
        assert_int_equal(sum_and_report(make_series(), first_year), EXPECTED_SUM);
}

static void test_layout_matches_descriptor(void **) {
    series *history = make_series();
    static_assert(sizeof cay_raw(history, totals) == sizeof(long[YEARS]));
    static_assert(sizeof(series) == sizeof(struct {
                      char unit;
                      long totals[YEARS];
                      char code[3];
                  }));
    const cay_field *fields = CAY_TYPE(series)->fields;
    assert_ptr_equal(cay_field_data(history, &fields[1]), cay_raw(history, totals));
    assert_ptr_equal(cay_field_data(history, &fields[2]), cay_raw(history, code));
    assert_int_equal(fields[2].size, 3);
}

static void test_record_is_evaluated_once(void **) {
    series *records[] = {make_series(), nullptr}, **next = records;
    cay_raw(*next++, totals)[1] = -1;
    assert_ptr_equal(next, records + 1);
    assert_int_equal(cay_raw(records[0], totals)[1], -1);
}

static int attach_isolate(void **) { return (int)cay_attach(nullptr); }

static int detach_isolate(void **) { return (int)cay_detach(); }

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_offset_loop_keeps_record),
                                       cmocka_unit_test(test_layout_matches_descriptor),
                                       cmocka_unit_test(test_record_is_evaluated_once)};
    return cmocka_run_group_tests(tests, attach_isolate, detach_isolate);
}
