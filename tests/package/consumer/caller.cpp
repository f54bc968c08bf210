// The API from C++, with lambdas as callbacks.
#include <cay/cay.h>

#include <cstdio>

enum class colour : short { grey, white };

CAY_RECORD(bird, CAY_REF(cay_string, name), CAY_REF(bird, mate), CAY_FIELD(int, age),
           CAY_FIELD(colour, plumage));

static void *grow(void *message) {
    cay_as(bird, message)->mate->age++;
    return message;
}

static void start(void *) {
    bird *heron = cay_new(bird);
    cay_set(heron, name, cay_string_new("heron"));
    cay_set(heron, mate, heron);
    heron->age = 41;
    auto show = [](cay_status status, void *result, void *) {
        if (status != CAY_OK) cay_fail("%s", cay_error_detail());
        bird *grown = cay_as(bird, result);
        std::printf("%s %d\n", cay_chars(grown->name), grown->age);
        cay_keep(grown->name);
    };
    cay_offload(grow, heron, show, nullptr);
}

int main() { return cay_run(start, nullptr, nullptr); }
