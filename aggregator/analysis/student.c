#include "aggregator/analysis/student.h"

#include <math.h>

/* From here on the bound shrinks by less than a percent, and keeping it errs on the safe side. */
enum { MOST_FREEDOM = 500, HALVINGS = 50 };

/* The probability of |T| < sqrt(freedom) * tan(angle), which for whole degrees of freedom is a
 * finite series in the angle's cosine. */
static double probability_within(double angle, unsigned freedom)
{
    double cosine = cos(angle);
    double term = freedom % 2 ? cosine : 1;
    double sum = 0;
    for (unsigned power = freedom % 2; power + 2 <= freedom; power += 2) {
        sum += term;
        term *= cosine * cosine * (power + 1) / (power + 2);
    }
    return freedom % 2 ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

double student_bound(double probability, unsigned freedom)
{
    freedom = freedom < MOST_FREEDOM ? freedom : MOST_FREEDOM;
    double low = 0;
    double high = M_PI_2;
    for (unsigned round = 0; round < HALVINGS; round++) {
        double middle = (low + high) / 2;
        if (1 - probability_within(middle, freedom) > probability)
            low = middle;
        else
            high = middle;
    }
    return sqrt(freedom) * tan(high);
}
