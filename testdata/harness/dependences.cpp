// A plug-in for opt that prints what `print<da>` would, for the pairs of loads and stores in a loop.
//
// `print<da>` names instructions only by their text, and numbers the whole function again for each pair,
// which takes hours on a real program. This asks the same analysis the same question and prints
// `FUNCTION<tab>SOURCE<tab>DESTINATION<tab>ANSWER`, with positions in the function. The arguments are lines
// `POSITION ...<tab>FUNCTION` in the file that $PAIRS names, each asking for all pairs of those instructions.

#include <fstream>
#include <map>
#include <sstream>

#include "llvm/Analysis/DependenceAnalysis.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"

using namespace llvm;

namespace {

struct PrintPairs : PassInfoMixin<PrintPairs> {
  std::multimap<std::string, std::vector<unsigned>> groups;

  PrintPairs() {
    std::ifstream file(getenv("PAIRS"));
    for (std::string positions, name; getline(file, positions, '\t') && getline(file, name);) {
      std::istringstream words(positions);
      groups.emplace(name, std::vector<unsigned>(std::istream_iterator<unsigned>(words), {}));
    }
  }

  PreservedAnalyses run(Function &function, FunctionAnalysisManager &analyses) {
    std::vector<Instruction *> all;
    for (Instruction &instruction : instructions(function))
      all.push_back(&instruction);
    for (auto &[name, group] : make_range(groups.equal_range(function.getName().str()))) {
      DependenceInfo &info = analyses.getResult<DependenceAnalysis>(function);
      for (auto source = group.begin(); source != group.end(); ++source)
        for (auto destination = source; destination != group.end(); ++destination) {
          outs() << name << '\t' << *source << '\t' << *destination << '\t';
          if (auto dependence = info.depends(all.at(*source), all.at(*destination), /*UnderRuntimeAssumptions=*/true))
            dependence->dump(outs());
          else
            outs() << "none!\n";
        }
    }
    return PreservedAnalyses::all();
  }
};

} // namespace

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "dependences", "1", [](PassBuilder &builder) {
            builder.registerPipelineParsingCallback([](StringRef name, FunctionPassManager &passes, auto) {
              if (name == "print-pairs")
                passes.addPass(PrintPairs());
              return name == "print-pairs";
            });
          }};
}
