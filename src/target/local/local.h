/* The local target: workers are processes on this machine, kept by a detached supervisor. */
#pragma once

#include "target/target.h"

struct target *local_open(const struct target_request *request, const char *address,
                          struct err *err);
