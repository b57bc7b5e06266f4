#include "os/confinement.hpp"

#include "core/failure.hpp"

namespace mini_agent::detail {

void require_confinement(bool /*has_network*/) { reject("The sandbox needs Linux. Here, use a launcher"); }

void while_confined(const Confinement& confinement, const std::function<void()>& /*start*/) {
    require_confinement(confinement.has_network);
}

}  // namespace mini_agent::detail
