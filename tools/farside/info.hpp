#pragma once

namespace farside::tools {

// `farside info`. Returns the exit status: a failure if the settings ask for what there is not.
int print_info(bool json);

}  // namespace farside::tools
