/* libFuzzer's entry, for --target=NAME. With no target it prints the table of them. */
#include "fuzz.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

static const struct fuzz_target *chosen;

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    const char *name = *argc > 1 ? text_after((*argv)[1], "--target=") : NULL;

    fuzz_target_each (target) {
        if (!name)
            printf("%s %d %s\n", target->name, target->by_line, target->vocabulary);
        else if (text_is(name, target->name))
            chosen = target;
    }
    if (!name)
        exit(EXIT_SUCCESS);
    require(chosen);
    fuzz_enter_scratch();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    fuzz_run(chosen, (const char *)data, len);
    return 0;
}
