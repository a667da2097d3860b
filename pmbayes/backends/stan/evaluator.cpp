// Evaluates a Stan program at batches of points, for evaluator.py, which describes the messages.
// It is linked with the program's object file in place of CmdStan's own main function.

#include <stan/io/dump.hpp>
#include <stan/io/json/json_data.hpp>
#include <stan/model/model_base.hpp>

#include <cstdint>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <limits>
#include <memory>
#include <string>
#include <vector>

stan::model::model_base& new_model(stan::io::var_context&, unsigned int, std::ostream*);

namespace {

using Eigen::VectorXd;
using Model = stan::model::model_base;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
enum Operation : std::int64_t { kLogDensity, kGradient, kConstrain, kUnconstrain };

struct Request {
  Operation operation;
  std::int64_t flag;  // whether to add the Jacobian; or for kConstrain, to generate quantities
  std::int64_t rows, width_in, width_out;
};

template <typename T>
bool receive(T* values, std::size_t count) {
  return std::fread(values, sizeof(T), count, stdin) == count;
}

template <typename T>
void send(const T* values, std::size_t count) {
  std::fwrite(values, sizeof(T), count, stdout);
}

void send(const std::string& text) {
  const std::int64_t length = text.size();
  send(&length, 1);
  send(text.data(), length);
}

// Constants are dropped, as in CmdStan's lp__. Stan drops them only under autodiff.
void log_density(const Model& model, const Request& request, const VectorXd& point, VectorXd& out) {
  stan::math::nested_rev_autodiff tape;
  Eigen::Matrix<stan::math::var, Eigen::Dynamic, 1> x = point;
  stan::math::var density = request.flag ? model.log_prob_propto_jacobian(x, nullptr)
                                         : model.log_prob_propto(x, nullptr);
  if (request.operation == kGradient) {
    density.grad();
    out.tail(x.size()) = x.adj();
  }
  out[0] = density.val();
}

// A row that Stan rejects is NaN from where it stopped, and the first such message is kept.
void answer(const Model& model, const Request& request, stan::rng_t& rng) {
  std::vector<std::int64_t> columns(request.width_out);
  Eigen::MatrixXd points(request.width_in, request.rows), results(request.width_out, request.rows);
  receive(columns.data(), columns.size());
  receive(points.data(), points.size());
  std::string rejection;
  VectorXd point, out;
  for (Eigen::Index row = 0; row < request.rows; ++row) {
    point = points.col(row);
    out.setConstant(request.operation == kGradient ? 1 + point.size() : 1, kNaN);
    try {
      if (request.operation == kConstrain) {
        model.write_array(rng, point, out, true, request.flag, nullptr);
      } else if (request.operation == kUnconstrain) {
        model.unconstrain_array(point, out, nullptr);
      } else {
        log_density(model, request, point, out);
      }
    } catch (const std::exception& error) {
      if (rejection.empty()) rejection = error.what();
    }
    for (Eigen::Index k = 0; k < request.width_out; ++k) {
      results(k, row) = columns[k] < out.size() ? out[columns[k]] : kNaN;
    }
  }
  send(results.data(), results.size());
  send(rejection);
}

std::string header(const Model& model) {
  std::vector<std::string> names;
  model.constrained_param_names(names, true, true);
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ",") + name;
  return text;
}

std::unique_ptr<stan::io::var_context> read_data(const std::string& path) {
  std::ifstream file(path);
  const std::string suffix = path.substr(path.rfind('.') + 1);
  if (suffix == "json") return std::make_unique<stan::json::json_data>(file);
  return std::make_unique<stan::io::dump>(file);
}

}  // namespace

int main(int, char* arguments[]) try {
  std::cout.rdbuf(nullptr);  // only answers may reach the standard output
  const Model& model = new_model(*read_data(arguments[1]), 0, nullptr);
  stan::rng_t rng = stan::services::util::create_rng(1, 1);
  const std::int64_t dimension = model.num_params_r();
  send(&dimension, 1);
  send(header(model));
  Request request;
  while (std::fflush(stdout) == 0 && receive(&request, 1)) answer(model, request, rng);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}
