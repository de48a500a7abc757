// The tables of search.db, their versions, and the checksum that each row has.
#pragma once

#include "tuner/log/sqlite.h"

namespace autotune::tuner {

// 0 for a new, empty file. Throws Unavailable for a newer schema, and damage for a file that is no log.
int schema_version(const sqlite::Database& database);

// Makes the tables, or adds what an older version lacks, whole or not at all.
void bring_schema_up_to_date(sqlite::Database& database);

// Whether this connection's rows have checksums to go by.
enum class Checksums { Present, Absent };
Checksums checksums_of_version(int version);

// Gives this connection the views checked_subjects, checked_runs and checked_results: each table with the
// column `is_sound`. A subject's `trial_count` tells whether a result is missing; it is NULL if that is not
// known.
void add_checked_views(sqlite::Database& database, Checksums checksums);

// From here on, each row that this connection writes gets its checksum. A damaged row stays damaged.
void seal_what_is_written(sqlite::Database& database);

}  // namespace autotune::tuner
