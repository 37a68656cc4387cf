// As main.c, through the standard library and an exception.
#include <cstdio>
#include <numeric>
#include <vector>

int main() {
    std::vector<double> terms{1e100, 1, -1e100};
    try {
        throw std::accumulate(terms.begin(), terms.end(), 0.0);
    } catch (double sum) {
        std::printf("%g\n", sum);
    }
}
