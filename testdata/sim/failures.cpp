// Failures that begin inside the C++ library.
#include <stdexcept>
#include <thread>

int main(int argc, char **) {
    if (argc > 1) std::thread([] { throw std::runtime_error("nor this"); }).join();
    throw std::runtime_error("nobody catches this");
}
