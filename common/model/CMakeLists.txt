add_library(model STATIC
    builder.c
    columns.c
    columns_unpack.c
    event.c
    figures.c
    gap.c
    histogram.c
    interval.c
    life.c
    load.c
    message.c
    peaks.c
    pulse.c
    pulser.c
    ranges.c
    ranking.c
    rare_keys.c
    reducer.c
    rollup.c
    rollup_room.c
    row.c
    soundness.c
    tier.c
    trace_request.c
    varints.c)
target_link_libraries(model PUBLIC base proto PRIVATE PkgConfig::libxxhash PkgConfig::libzstd)
