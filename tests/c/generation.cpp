// Streams through the C++ header. The Python tests hold the same calls' logits to ONNX Runtime's.
#include <algorithm>
#include <filesystem>
#include <ort_cl.hpp>

#include "check.h"

int main() {
  constexpr int skipped = 77, vocabulary = 320, count = 5;
  const char* shared = getenv("ORT_CL_SHARED");
  const std::string folder = std::string(shared ? shared : CHECKOUT "/../shared") + "/llm/genai_qwen2_fp32_cpu";
  if (!std::filesystem::is_directory(folder)) {
    fprintf(stderr, "%s is missing; set ORT_CL_SHARED to the folder of the reference data\n", folder.c_str());
    return getenv("CI") ? 1 : skipped;
  }
  ort_cl::Generator generator(folder);
  CHECK(generator.config().head_size == 16);

  const ort_cl::Tokens prompt{5, 6, 7};
  auto greedy = ort_cl::sized<ort_cl_sampling>();
  greedy.max_new_tokens = count;
  ort_cl::Tokens tokens;
  ort_cl::Stream first = generator.start(prompt, greedy);
  while (auto token = first.next()) tokens.push_back(*token);
  CHECK(tokens.size() == count && first.finish_reason() == ORT_CL_FINISH_LENGTH);

  // A program that was built for API version 1 has shorter structs.
  auto shorter = greedy;
  shorter.struct_size = offsetof(ort_cl_sampling, bias_tokens), shorter.constrained = 1;
  ort_cl::Stream unread = generator.start(prompt, shorter);
  CHECK(ort_cl_generator_defaults(generator.get(), &shorter) == ORT_CL_OK && shorter.constrained == 1);
  const std::vector<float> logits = generator.logits(prompt, tokens).values<float>();
  CHECK(logits.size() == (count + 1) * vocabulary);
  for (int step = 0; step < count; step++) {
    const float* row = &logits[step * vocabulary];
    CHECK(std::max_element(row, row + vocabulary) - row == tokens[step]);
  }

  int32_t token = vocabulary;
  ort_cl_tensor* none;
  ort_cl_stream* refused;
  REFUSED(ort_cl_generator_logits(generator.get(), &token, 1, nullptr, 0, nullptr, &none), "320");
  REFUSED(ort_cl_generator_start(generator.get(), nullptr, 1, nullptr, nullptr, &refused), "prompt is NULL");
  greedy.struct_size--;
  REFUSED(ort_cl_generator_start(generator.get(), prompt.data(), 1, &greedy, nullptr, &refused), "struct_size");
  for (int32_t want : tokens) CHECK(unread.next() == want);

  auto choice = ort_cl::sized<ort_cl_model_choice>();
  choice.precision = "bf16";
  const std::string checkpoint = folder + "/../checkpoint_llama";
  CHECK(ort_cl::Generator(checkpoint, choice).config().head_size > 0);
  char* json;
  FAILS(ort_cl_model_describe(folder.c_str(), &choice, &json), ORT_CL_NO_SUCH_FILE, "no safetensors checkpoint");
  REFUSED(ort_cl_model_convert(checkpoint.c_str(), folder.c_str(), nullptr, nullptr, nullptr, nullptr), "already exists");
  const char* const names[] = {"README.md", "a-Q4_0.gguf"};
  CHECK(ort_cl_model_select(names, 2, nullptr, &json) == ORT_CL_OK);
  CHECK(std::string(json).find("\"main\":\"a-Q4_0.gguf\"") != std::string::npos);
  ort_cl_free(json);
}
