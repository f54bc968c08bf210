// Each line marked REJECTED would carry a pointer into one heap to another isolate. The headers are
// included after Qt's keyword macros, so that any other error is a clash with one of those.
#define slots
#define signals public
#define emit
#define foreach for
#define forever for (;;)
#include <cay/cay.hpp>

#include <vector>

CAY_RECORD(node, CAY_FIELD(int, number));

#ifdef MISTAKES
void start_tasks(cay::ref<node> object, cay::text name, std::vector<cay::ref<node>> objects) {
    auto done = [object](const auto &) {};
    (void)cay::offload(object, [text = std::string(name)](node *) { return text; }, done);
    (void)cay::offload([object] {}, done);                          // REJECTED
    (void)cay::spawn([first = std::string(), name] {});             // REJECTED
    (void)cay::parallel_map(1, nullptr, [object](size_t) {}, done); // REJECTED
    (void)cay::send(cay_self(), objects);                           // REJECTED
}
#endif
