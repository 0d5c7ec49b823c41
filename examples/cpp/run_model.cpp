// Runs examples/matmul.onnx, whose path is the argument.
#include <iostream>
#include <ort_cl.hpp>

int main(int argc, char** argv) try {
  ort_cl::Session session(argc > 1 ? argv[1] : "matmul.onnx");
  ort_cl::Tensor x({1, 2}, std::vector<float>{1, 10});
  std::vector<float> y = session.run({{"x", x}})[0].values<float>();
  std::cout << y[0] << " " << y[1] << "\n";
} catch (const ort_cl::Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
