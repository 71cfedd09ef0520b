# The aggregator and the kvmfleet program.
