/* `kvmfleet-agent timehist`, which `kvmfleet trace --local --timehist` runs. */
#pragma once

int timehist_command(int argc, char **argv);
