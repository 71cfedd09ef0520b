/* kvmfleet-agent enroll: makes this host's key, and has the aggregator certify it for a token. */
#pragma once

int enroll_command(int argc, char **argv);
