/* Whose fault each of a guest's waits was, and who keeps its devices busy. */
#pragma once

#include "aggregator/analysis/diagnosis/survey.h"

/* Fills in the culprits of the survey's waits. `neighbours` is a survey with more of the same
 * hosts' guests, and must outlive it. `hosts` tells how many they have in all. */
void culprits_identify(struct survey *survey, const struct survey *neighbours,
                       const struct survey *hosts);

/* sharers.c */
/* Fills in the culprits of the survey's devices. `sharers` has the same steps, and the devices of
 * all guests of some hosts. It may be empty, and must outlive the survey. */
void culprits_identify_sharers(struct survey *survey, const struct survey *sharers);
/* Gives the devices of an earlier time the culprits that they have now. */
void culprits_copy_sharers(struct survey *earlier, const struct survey *identified);
