/* All that the kernel says of a process. */
#include "exporter/proc/cgroup.h"
#include "exporter/proc/pids.h"
#include "exporter/proc/status.h"
