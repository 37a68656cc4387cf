// Constructors, destructors, streams and exceptions. The output must be that of a native build.
#include <cstdio>
#include <functional>
#include <iostream>
#include <memory>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <vector>

struct Noisy {
    std::string name;
    explicit Noisy(std::string text) : name(std::move(text)) { std::cout << "make " << name << '\n'; }
    virtual ~Noisy() { std::cout << "drop " << name << '\n'; }
};

struct Derived : Noisy {
    Derived() : Noisy("derived, with a name too long to be kept inline") {}
};

static const bool unsynchronised = std::ios::sync_with_stdio(false);
static Noisy global("global");
static thread_local Noisy per_thread("thread-local");

static void descend(int depth) {
    Noisy frame("frame " + std::to_string(depth));
    if (depth == 0) throw std::runtime_error("bottom");
    descend(depth - 1);
}

int main() {
    static Noisy local("static local");
    std::cout << per_thread.name << '\n';
    for (std::function<void()> action : std::vector<std::function<void()>>{
             [] { descend(2); },
             [] { std::cout << std::vector<int>(1).at(5); },
             [] { throw 7; },
             [] { std::cout << ::operator new(size_t{1} << 62); },
         }) {
        try {
            action();
        } catch (const std::exception &error) {
            std::cout << error.what() << '\n';
        } catch (int value) {
            std::cout << value << '\n';
        }
    }
    std::unique_ptr<Noisy> object = std::make_unique<Derived>();
    std::once_flag once;
    std::call_once(once, [&] { std::cout << (dynamic_cast<Derived *>(object.get()) != nullptr) << '\n'; });
    std::ostringstream words;
    for (std::string word; std::cin >> word;) words << word << ',';
    std::cout << words.str() << 1.5 << '\n';
}
