/* `kvmfleet-agent doctor`: says what would keep the agent from working here, and the remedy. */
#pragma once

int doctor_command(int argc, char **argv);
