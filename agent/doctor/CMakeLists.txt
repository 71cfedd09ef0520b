add_library(doctor STATIC delivery_checks.c doctor.c kernel_checks.c service_checks.c)
target_link_libraries(doctor PUBLIC capture tracing uplink)
