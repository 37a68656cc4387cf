// Marked loops in C++. Arguments: how many iterations, and the one in which a stage throws.

#include <kerf.h>

#include <cstdlib>
#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

struct Stage {
  virtual void run(const std::vector<int> &in, std::vector<int> &out) = 0;
  virtual ~Stage() = default;
};

struct Integrator : Stage {
  int level = 0;
  void run(const std::vector<int> &in, std::vector<int> &out) override {
    for (size_t at = 0; at < in.size(); at++) out[at] = level = (level + in[at]) % 1000;
  }
};

static void vectors(int rounds, Stage &filter) {
  std::vector<int> in(32), out(32);
  for (int round = 0; round < rounds; round++) {
    KERF_STAGE();
    for (int &sample : in) sample = std::rand() % 100;
    KERF_STAGE();
    filter.run(in, out);
    KERF_STAGE();
    std::cout << out.front() << ' ' << out.back() << '\n';
  }
}

static std::string spell(const std::string &word, int bad) {
  if (word == std::to_string(bad)) throw std::runtime_error("cannot spell " + word);
  return word + " is spelt " + std::string(word.rbegin(), word.rend());
}

static void strings(const std::vector<int> &numbers, int bad) {
  for (int number : numbers) {
    KERF_STAGE();
    std::string word = std::to_string(number);
    KERF_PARALLEL_STAGE();
    std::string sentence = spell(word, bad);
    KERF_STAGE();
    std::cout << word << ": " << sentence << std::endl;
  }
}

int main(int, char **words) {
  int rounds = std::atoi(words[1]);
  Integrator integrator;
  vectors(rounds, integrator);
  std::vector<int> numbers;
  for (int round = 0; round < rounds; round++) numbers.push_back(round);
  try {
    strings(numbers, std::atoi(words[2]));
  } catch (const std::exception &error) {
    std::cout << error.what() << ", with " << std::uncaught_exceptions() << " in flight\n";
  }
}
