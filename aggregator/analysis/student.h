/* Student's t distribution. */
#pragma once

/* The t that is exceeded, on either side, with that probability. `freedom` is at least 1. */
double student_bound(double probability, unsigned freedom);
