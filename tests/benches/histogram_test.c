#include "histogram.h"

#include <criterion/criterion.h>

static struct histogram histogram;

Test(histogram, is_zero_when_empty) {
    cr_assert_eq(histogram_count(&histogram), 0);
    cr_assert_eq(histogram_percentile(&histogram, 50), 0);
    cr_assert_eq(histogram_percentile(&histogram, 100), 0);
}

Test(histogram, is_exact_for_small_values) {
    for (int i = 1; i <= 50; i++) histogram_add(&histogram, i);
    cr_assert_eq(histogram_percentile(&histogram, 50), 25);
    cr_assert_eq(histogram_percentile(&histogram, 99), 50);
}

Test(histogram, is_never_low_and_at_most_a_32nd_high) {
    for (int64_t i = 1; i <= 100; i++) histogram_add(&histogram, i * i * i * 7919);
    cr_assert_eq(histogram_count(&histogram), 100);
    for (unsigned percent = 1; percent <= 100; percent++) {
        int64_t exact = (int64_t)percent * percent * percent * 7919;
        cr_assert_geq(histogram_percentile(&histogram, percent), exact);
        cr_assert_leq(histogram_percentile(&histogram, percent), exact + exact / 32);
    }
}

Test(histogram, keeps_the_exact_maximum_past_the_last_bucket) {
    histogram_add(&histogram, -1);
    histogram_add(&histogram, INT64_MAX - 1);
    cr_assert_eq(histogram_percentile(&histogram, 50), 0);
    cr_assert_eq(histogram_percentile(&histogram, 100), INT64_MAX - 1);
}
