/* Which muster this is. The build defines MUSTER_VERSION. */
#pragma once

/* Such as "9fc6255" or "9fc6255-dirty"; "unknown" if the source did not come from git. */
extern const char muster_commit[];
