// cay::ref, the views and the value conversions of <cay/cay.hpp>.
#include <cay/cay.hpp>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <numeric>
#include <thread>
#include <unordered_set>
#include <variant>
#include <vector>

#include "tests/cpp/scenario.hpp"

using namespace std::literals;

CAY_RECORD(node, CAY_REF(node, next), CAY_REF(cay_string, name), CAY_FIELD(int, number),
           CAY_RAW(int[4], counts));

namespace {

using cay::detail::contains_ref;

struct nested_ref {
    std::string padding;
    std::array<cay::ref<node>, 1> refs;
};
struct tree {
    using value_type = tree;
    std::vector<tree> children;
};

static_assert(sizeof(cay::ref<node>) == sizeof(void *));
static_assert(contains_ref<nested_ref>() && contains_ref<std::optional<cay::text>>());
static_assert(contains_ref<std::variant<int, cay::ref<node>>>());
static_assert(contains_ref<std::map<int, std::vector<cay::ref<node>>>>());
static_assert(contains_ref<std::shared_ptr<nested_ref>>());
static_assert(!contains_ref<std::vector<std::string>>() && !contains_ref<tree>());
static_assert(!contains_ref<std::array<long, 1000>>() &&
              !contains_ref<std::unique_ptr<struct opaque>>());
static_assert(std::ranges::contiguous_range<cay::text> && std::ranges::view<cay::span<int>>);
static_assert(std::ranges::random_access_range<cay::view<node *>>);
static_assert(std::ranges::input_range<cay::entries<std::string, int>>);
static_assert(cay::duration(-1s).nanoseconds() == 0 &&
              cay::duration(1.5ms).nanoseconds() == 1500000);
static_assert(cay::duration(std::chrono::seconds::max()).nanoseconds() == CAY_FOREVER);

node *make_node(int number) {
    node *created = cay::make<node>();
    created->number = number;
    cay_set(created, name, cay_string_format("node %d", number));
    return created;
}

SCENARIO(test_refs_survive_collection_in_containers, "") {
    std::vector<cay::ref<node>> nodes;
    nodes.reserve(300);
    for (int i = 0; i < 300; i++) nodes.emplace_back(make_node(i));
    std::ranges::reverse(nodes);
    std::unordered_set<cay::ref<node>> copies(nodes.begin(), nodes.end());
    cay_compact();
    for (int i = 0; i < 300; i++) {
        const cay::ref<node> &each = nodes[299 - i];
        CHECK(each->number == i && cay::text(each->name) == "node " + std::to_string(i));
        CHECK(copies.contains(each));
    }
    cay_set(nodes[0], next, nodes[1]);
    cay_raw(nodes[0], counts)[3] = 7;
    CHECK(nodes[0]->next == nodes[1] && cay_raw(nodes[0], counts)[3] == 7);
    cay::ref<const void> untyped = nodes[0];
    CHECK(cay::as<node>(untyped) == nodes[0] && !cay::as<cay_string>(untyped));
}

SCENARIO(test_refs_release_their_objects, "") {
    constexpr int count = 100;
    auto token = std::make_shared<int>();
    std::vector<cay::ref<cay_resource>> resources;
    for (int i = 0; i < count; i++) {
        cay::ref<cay_resource> original = cay::make_resource<std::shared_ptr<int>>(token), copy;
        copy = original;
        resources.push_back(std::move(copy));
    }
    cay_collect();
    CHECK(token.use_count() == count + 1);
    std::jthread([moved = std::move(resources)] {}).join();
    cay_collect();
    CHECK(token.use_count() < count / 10); // stale words on the stack may keep a few
}

SCENARIO(test_views_hold_their_objects, "") {
    struct point {
        float x, y;
    };
    struct holder {
        cay::text name = make_node(1)->name;
        cay::span<point> points = cay::make_span<point>(3);
        cay::view<node *> nodes{cay::make<cay_list>()};
        cay::entries<std::string, int> ages{cay::make<cay_map>()};
    };
    auto views = std::make_unique<holder>();
    views->points[2] = {3, 4};
    for (int i = 1; i <= 4; i++) {
        cay_list_push(cay::as<cay_list>(views->nodes.get()), make_node(i));
        cay_map_set(cay::as<cay_map>(views->ages.get()), cay::to_value(std::string(i, 'x')),
                    cay::to_value(i));
    }
    cay_compact();
    CHECK(views->name == "node 1" && views->name.size() == 6 && cay::text().empty());
    CHECK(views->points.size() == 3 && views->points.back().y == 4);
    auto numbers = views->nodes | std::views::reverse | std::views::transform(&node::number);
    CHECK(std::ranges::equal(numbers, std::array{4, 3, 2, 1}));
    CHECK(views->nodes[1]->number == 2 && cay::view<int>().empty());
    int total = 0;
    for (auto [name, age] : views->ages) total += std::ssize(name) == age ? age : -100;
    CHECK(total == 10);
    CHECK(cay::try_call([&] { return views->nodes[4]; }).error().status == CAY_OUT_OF_RANGE);
}

template <class T> bool round_trips(const T &value) {
    return cay::send(cay_self(), value) && cay::receive<T>(cay_self(), 0s) == value;
}

SCENARIO(test_values_round_trip, "") {
    CHECK(round_trips(true) && round_trips('x') && round_trips(-7) && round_trips(1e300));
    CHECK(round_trips(std::numeric_limits<int64_t>::min()));
    CHECK(round_trips(std::numeric_limits<uint64_t>::max()));
    CHECK(round_trips("a\0b"s) && round_trips(std::vector{1, 2, 3}));

    CHECK(cay::send(cay_self(), std::make_unique<int>(5)));
    CHECK(**cay::receive<std::unique_ptr<int>>(cay_self()) == 5);
    cay::ref<node> original = make_node(9);
    CHECK(cay::send(cay_self(), original));
    cay::ref<node> copy = *cay::receive<cay::ref<node>>(cay_self());
    CHECK(copy != original && copy->number == 9);
    CHECK(cay::send(cay_self(), "literal") && *cay::receive<cay::text>(cay_self()) == "literal");
    CHECK(cay::receive<int>(cay_self(), 0s).error().status == CAY_TIMED_OUT);
    CHECK(cay_is_frozen(*cay::freeze(original.get())));
}

template <class T> bool is_rejected(void *value) {
    cay::result<> converted = cay::try_call([&] { (void)cay::from_value<T>(value); });
    return !converted && converted.error().status == CAY_INVALID;
}

SCENARIO(test_wrong_types_fail, "") {
    CHECK(is_rejected<node *>(cay_string_new("x")) && is_rejected<std::string>(nullptr));
    CHECK(is_rejected<int>(make_node(1)) && is_rejected<uint8_t>(cay_from_int(256)));
    CHECK(is_rejected<unsigned long>(cay_from_int(-1)) && is_rejected<cay::view<>>(cay_map_new()));
    CHECK(is_rejected<std::vector<long>>(cay::to_value(std::vector<int>())));
    CHECK(!is_rejected<node *>(nullptr));
}

} // namespace

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(test_refs_survive_collection_in_containers),
        cmocka_unit_test(test_refs_release_their_objects),
        cmocka_unit_test(test_views_hold_their_objects),
        cmocka_unit_test(test_values_round_trip),
        cmocka_unit_test(test_wrong_types_fail),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
