// Three actor workloads of docs/workloads.md in the C++ Actor Framework, which shares one heap.
#include <caf/all.hpp>

#include <chrono>
#include <cstdio>
#include <unistd.h>

using namespace caf;
using std::string;

static constexpr uint32_t seed = 2463534242;

static uint32_t xorshift(uint32_t &x) {
    x ^= x << 13;
    x ^= x >> 17;
    return x ^= x << 5;
}

static string text(int64_t i) {
    char digits[24];
    std::snprintf(digits, sizeof digits, "%016lld", static_cast<long long>(i));
    return digits;
}

static int64_t gather(scoped_actor &self, int64_t count) {
    int64_t sum = 0;
    while (count--) self->receive([&](int64_t part) { sum += part; });
    return sum;
}

static behavior ring_member(stateful_actor<actor> *self, actor parent, int64_t index) {
    return {[=](const actor &next) { self->state = next; },
            [=](int64_t left, const string &payload) {
                if (left)
                    self->send(self->state, left - 1, payload);
                else
                    self->send(parent, index + static_cast<int64_t>(payload.size()));
            }};
}

static int64_t ring(actor_system &system, scoped_actor &self, int64_t n) {
    std::vector<actor> members;
    for (int64_t i = 0; i < 1000; i++) members.push_back(system.spawn(ring_member, actor{self}, i));
    for (size_t i = 0; i < 1000; i++) self->send(members[i], members[(i + 1) % 1000]);
    self->send(members[0], n, text(7));
    return gather(self, 1);
}

static behavior skynet_member(event_based_actor *self, actor parent, int64_t first, int64_t size) {
    if (size == 1) {
        self->send(parent, first);
        return {};
    }
    int64_t parts = std::min<int64_t>(size, 10);
    for (int64_t j = 0; j < parts; j++)
        self->spawn(skynet_member, actor{self}, first + size * j / parts,
                    size * (j + 1) / parts - size * j / parts);
    return {[=, sum = int64_t{0}](int64_t part) mutable {
        sum += part;
        if (--parts) return;
        self->send(parent, sum);
        self->quit();
    }};
}

static int64_t skynet(actor_system &system, scoped_actor &self, int64_t n) {
    system.spawn(skynet_member, actor{self}, int64_t{0}, n);
    return gather(self, 1);
}

struct big_state {
    std::vector<actor> all;
    uint32_t random;
    int64_t left, sum = 0;
};

static behavior big_member(stateful_actor<big_state> *self, actor parent, int64_t index,
                           int64_t n) {
    big_state *me = &self->state;
    me->random = seed + index;
    me->left = n;
    auto ask = [=] { self->send(me->all[xorshift(me->random) % 120], actor{self}, me->left); };
    return {[=](const std::vector<actor> &all) {
                me->all = all;
                ask();
            },
            [=](const actor &from, int64_t seq) { self->send(from, seq + index); },
            [=](int64_t seq) {
                me->sum += seq;
                if (--me->left)
                    ask();
                else
                    self->send(parent, me->sum);
            }};
}

static int64_t big(actor_system &system, scoped_actor &self, int64_t n) {
    std::vector<actor> all;
    for (int64_t i = 0; i < 120; i++) all.push_back(system.spawn(big_member, actor{self}, i, n));
    for (const actor &member : all) self->send(member, all);
    return gather(self, 120);
}

int main(int count, char **arguments) {
    const struct {
        string name;
        decltype(&ring) run;
        int64_t n;
    } workloads[] = {{"ring", ring, 10000000}, {"skynet", skynet, 500000}, {"big", big, 20000}};
    for (const auto &workload : workloads) {
        if (count < 2 || workload.name != arguments[1]) continue;
        long long n = count > 2 ? std::stoll(arguments[2]) : workload.n;
        actor_system_config config;
        actor_system system{config};
        scoped_actor self{system};
        auto start = std::chrono::steady_clock::now();
        long long check = workload.run(system, self, n);
        std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        std::printf(R"({"workload":"%s","n":%lld,"check":%lld,"seconds":%.6f)", arguments[1], n,
                    check, time.count());
        std::puts("}");
        std::fflush(stdout);
        _exit(0); // the actors never end
    }
    std::fputs("usage: caf ring|skynet|big [N]\n", stderr);
    return 2;
}
