#include "common/base/hex.h"

#include "tests/unit/unit.h"

TEST(an_id_is_read_in_either_case)
{
    uint64_t high = 0;
    uint64_t low = 0;
    CHECK(hex_read_id(text_of("FfFfffffffff00a1"), &low) && low == 0xffffffffffff00a1);
    CHECK(hex_read_trace(text_of("0123456789abcdefFEDCBA9876543210"), &high, &low));
    CHECK(high == 0x0123456789abcdef && low == 0xfedcba9876543210);
}

TEST(what_is_no_id_changes_nothing)
{
    static const char *const texts[] = {
        "",
        "123456789abcdef",
        "0123456789abcdef0",
        "0x23456789abcdef",
        " 123456789abcdef",
        "g123456789abcdef0123456789abcdef",
        "0123456789abcdef0123456789abcdeg",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        uint64_t high = 7;
        uint64_t low = 7;
        CHECK(!hex_read_id(text_of(texts[i]), &low));
        CHECK(!hex_read_trace(text_of(texts[i]), &high, &low));
        CHECK(high == 7 && low == 7);
    }
}
