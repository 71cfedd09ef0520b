add_library(diagnosis STATIC accounts.c baseline.c bulletin.c clues.c course.c culprits.c
    diagnosis_run.c examination.c findings.c party.c presence.c reading.c rules.c
    run_batches.c run_onsets.c run_scope.c run_services.c service_signs.c services.c sharers.c
    signs.c survey.c symptom.c thresholds.c)
target_link_libraries(diagnosis PUBLIC query remedies PRIVATE m)
