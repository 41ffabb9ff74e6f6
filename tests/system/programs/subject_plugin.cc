// The C++ of the profilers' subject. It has no unique symbols, so dlclose really unloads it.
#include <cstdlib>
#include <ctime>
#include <pthread.h>
#include <stdexcept>

namespace shop
{
struct Tagged {
    virtual ~Tagged() = default;
    long tag = 0;
};

struct OutOfStock : Tagged, std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Talkative : std::exception {
    const char *what() const noexcept override
    {
        std::abort();
    }
};

__attribute__((noinline)) void sell(long kind)
{
    switch (kind) {
    case 0:
        throw OutOfStock("no more pears");
    case 1:
        throw Talkative();
    default:
        throw 42;
    }
}

__attribute__((noinline)) void buy(long kind)
{
    sell(kind);
    __asm__ volatile("");
}
} // namespace shop

static long catch_many(long count, long kinds)
{
    long caught = 0;
    for (long i = 0; i < count; i++) {
        try {
            shop::buy(i % kinds);
        } catch (...) {
            caught++;
        }
    }
    return caught;
}

extern "C" long throw_many(long count)
{
    return catch_many(count, 1);
}

extern "C" long throw_each_kind(long count)
{
    return catch_many(count, 3);
}

extern "C" long new_many(long count)
{
    for (long i = 0; i < count; i++) {
        char *block = new char[1024];
        __asm__ volatile("" : : "r"(block) : "memory");
        delete[] block;
    }
    return count;
}

static void *throw_once(void *unused)
{
    catch_many(1, 1);
    return unused;
}

__attribute__((constructor)) static void while_loading()
{
    pthread_t thread;
    if (std::getenv("THROW_WHILE_LOADING") != nullptr &&
        pthread_create(&thread, nullptr, throw_once, nullptr) == 0) {
        pthread_join(thread, nullptr);
    }
    if (std::getenv("WORK_WHILE_LOADING") != nullptr) {
        for (std::clock_t end = std::clock() + CLOCKS_PER_SEC / 10; std::clock() < end;) {
            for (volatile int round = 0; round < 100000; round = round + 1) {
            }
        }
    }
}
