/* The part of the inbox's checks that needs no I/O, which the console makes of each sample. */
#pragma once

#include "ops/doctor/doctor.h"

/* Judges a row of inbox_handler_counts(). */
void doctor_report_handler(struct doctor *doctor, const PGresult *counts, int row);
