#include "collector/spool/memo.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static off_t memo_bytes(int state_fd)
{
    struct stat status;
    CHECK_INT(fstatat(state_fd, "memo", &status, 0), 0);
    return status.st_size;
}

TEST(a_repeated_emit_and_the_arrears_are_known_after_a_restart_in_a_file_that_never_grows)
{
    struct error err;
    int state_fd = open(unit_directory(), O_RDONLY | O_DIRECTORY);
    struct memo *memo = memo_open(state_fd, &err);
    off_t first_bytes = memo_bytes(state_fd);
    const uint64_t pools[] = {UINT64_MAX, 7};
    CHECK(memo_add_arrears(memo, pools, 2, 100, &err));
    Tailrace__Note note = TAILRACE__NOTE__INIT;
    note.arrears_reported = memo_arrears_total(memo);
    for (note.emit_id = 1; note.emit_id <= 100; note.emit_id++) {
        memo_apply_note(memo, &note);
    }
    CHECK(memo_add_arrears(memo, pools + 1, 1, 5, &err));
    CHECK(memo_has_emit(memo, 1));
    memo_free(memo);

    memo = memo_open(state_fd, &err);
    CHECK(memo_has_emit(memo, 100) && memo_has_emit(memo, 80));
    CHECK(!memo_has_emit(memo, 101) && !memo_has_emit(memo, 0));
    CHECK_INT(memo_arrears_due(memo), 5);
    CHECK(memo_pool_ids(memo)[0] == 7 && memo_pool_ids(memo)[1] == 0);
    CHECK_INT(memo_bytes(state_fd), first_bytes);
    CHECK(first_bytes <= 512);
    memo_free(memo);
    close(state_fd);
}
