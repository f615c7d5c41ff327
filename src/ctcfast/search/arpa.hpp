// Reads an ARPA file, given in pieces of any size. A fault throws std::invalid_argument, which names the line.
// Of an n-gram that is listed twice the first counts, as in KenLM.
#pragma once

#include <charconv>
#include <memory>
#include <optional>

#include "ngrams.hpp"
#include "utf8.hpp"

namespace ctcfast::search {

// A number such as -1.25, 3e-05 or -inf. Not every C++ library has from_chars for floats, and strtod follows the
// locale.
inline std::optional<double> read_decimal(std::string_view text) {
  const char *at = text.data(), *const end = at + text.size();
  const double sign = at != end && *at == '-' ? -1 : 1;
  at += at != end && (*at == '-' || *at == '+');
  double digits = 0, divisor = 1;
  int count = 0;
  const auto at_digit = [&] { return at != end && '0' <= *at && *at <= '9'; };
  for (; at_digit(); ++count) digits = 10 * digits + (*at++ - '0');
  if (at != end && *at == '.')
    for (++at; at_digit(); ++count) digits = 10 * digits + (*at++ - '0'), divisor *= 10;
  if (text == "-inf" || text == "-Infinity") return -INFINITY;
  if (!count) return std::nullopt;
  if (at != end && (*at == 'e' || *at == 'E')) {
    at += 1 + (end - at > 1 && at[1] == '+');
    int exponent = 0;
    const auto [stop, error] = std::from_chars(at, end, exponent);
    if (error != std::errc()) return std::nullopt;
    digits *= std::pow(10.0, exponent);
    at = stop;
  }
  const double value = sign * digits / divisor;
  return at == end && !std::isnan(value) ? std::optional(value) : std::nullopt;
}

class ArpaReader {
 public:
  static constexpr std::size_t kLongestLine = 1 << 16;

  // The header's counts are believed only as far as a file of this many bytes could bear them out.
  explicit ArpaReader(std::size_t file_size) : file_size_(file_size) {}

  void read(std::string_view piece) {
    for (std::size_t end; part_ != kAfter && (end = piece.find('\n')) != piece.npos; piece.remove_prefix(end + 1)) {
      read_line(unfinished_.empty() ? piece.substr(0, end) : unfinished_.append(piece, 0, end));
      unfinished_.clear();
      ++line_;
    }
    if (part_ == kAfter) return;
    check_length(unfinished_.size() + piece.size());
    unfinished_ += piece;
  }

  std::shared_ptr<LanguageModel> finish() {
    if (!unfinished_.empty()) read_line(unfinished_);
    if (part_ == kBefore)
      fail("the file ends with no \\data\\ line, so it isn't an ARPA model in UTF-8, plain or gzipped");
    if (part_ != kAfter) fail("the file ends before \\end\\, so it was cut off");
    return model_;
  }

  std::size_t line() const { return line_; }

 private:
  enum Part { kBefore, kHeader, kGrams, kAfter };

  [[noreturn]] void fail(const std::string& message) const {
    throw std::invalid_argument("line " + std::to_string(line_) + ": " + message);
  }

  // In ASCII, since a message has to be valid text whatever the file holds.
  static std::string quoted(std::string_view text) {
    std::string shown(text.substr(0, 60));
    for (char& byte : shown) byte = byte == '\t' ? ' ' : ' ' <= byte && byte <= '~' ? byte : '?';
    return "'" + shown + (text.size() > 60 ? "...'" : "'");
  }

  static bool is_space(char byte) { return byte == ' ' || byte == '\t' || byte == '\r'; }

  static std::string_view trimmed(std::string_view text) {
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    return text;
  }

  // Takes the first field off a line that has no space in front.
  static std::string_view take_field(std::string_view& line) {
    std::size_t end = 0;
    while (end < line.size() && !is_space(line[end])) ++end;
    const std::string_view field = line.substr(0, end);
    while (end < line.size() && is_space(line[end])) ++end;
    line.remove_prefix(end);
    return field;
  }

  void check_length(std::size_t length) const {
    if (length > kLongestLine) fail("it is longer than " + std::to_string(kLongestLine) + " bytes");
  }

  void read_line(std::string_view line) {
    check_length(line.size());
    if (line_ == 1 && line.substr(0, 3) == "\xef\xbb\xbf") line.remove_prefix(3);
    line = trimmed(line);
    if (line.empty()) return;
    if (part_ == kBefore) {
      if (line == "iARPA") fail("it is in IRSTLM's iARPA format: convert it with `compile-lm --text=yes`");
      if (line == "\\data\\") part_ = kHeader;
    } else if (line[0] == '\\') {
      read_heading(line);
    } else {
      part_ == kHeader ? read_count(line) : read_gram(line);
    }
  }

  void read_count(std::string_view line) {
    const std::string order = std::to_string(counts_.size() + 1);
    std::string_view rest = line;
    const bool is_count = take_field(rest) == "ngram" && trimmed(rest.substr(0, rest.find('='))) == order;
    const std::optional<double> count = read_decimal(trimmed(rest.substr(rest.find('=') + 1)));
    if (!is_count || rest.find('=') == rest.npos || !count || *count < 0 || *count != std::floor(*count))
      fail("expected 'ngram " + order + "=<count>', got " + quoted(line));
    if (*count + total_ > IdTable::kMostIds) fail("the header claims more n-grams than the limit of 2^31");
    if (counts_.size() == NGrams::kMostOrder) fail("the order is above the limit of 64");
    counts_.push_back(std::size_t(*count));
    total_ += counts_.back();
  }

  void read_heading(std::string_view line) {
    part_ == kHeader ? end_header() : end_section();
    const bool is_last = batch_.length == model_->order;
    const std::string expected = is_last ? "\\end\\" : "\\" + std::to_string(batch_.length + 1) + "-grams:";
    if (line != expected) fail("expected " + expected + ", got " + quoted(line));
    part_ = is_last ? kAfter : kGrams;
    ++batch_.length;
    seen_ = 0;
  }

  void end_header() {
    if (counts_.empty() || !counts_[0]) fail("the header above lists no unigrams");
    model_->order = int(counts_.size());
    constexpr std::size_t kFewestBytesAGram = 4;  // even when compressed
    const std::size_t expected = std::min(total_, file_size_ / kFewestBytesAGram);
    model_->reserve(expected + expected / 64 + 1);  // with room for those that get filled in
  }

  void end_section() {
    flush();
    if (seen_ < counts_[batch_.length - 1]) fail(claim() + ", but there are " + std::to_string(seen_));
    if (batch_.length == 1) model_->end_unigrams();
  }

  std::string gram_name() const { return std::to_string(batch_.length) + "-gram"; }

  std::string claim() const {
    return "the header says that the " + gram_name() + "s number " + std::to_string(counts_[batch_.length - 1]);
  }

  void read_gram(std::string_view line) {
    const int length = batch_.length;
    if (seen_++ == counts_[length - 1]) fail(claim() + ", but there are more");
    std::string_view rest = line, word;
    const float score = read_score(take_field(rest), "a log-probability of at most 0", 0);
    for (int at = 0; at < length; ++at) {
      word = take_field(rest);
      if (word.empty()) fail("too few words for a " + gram_name() + " in " + quoted(line));
      if (length > 1) batch_.words[batch_.size][at] = known_word(word);
    }
    float backoff = rest.empty() ? 0 : read_score(rest, "a back-off weight or the end of the line", 99);
    if (length == model_->order) backoff = 0;
    if (length == 1) return add_unigram(word, score, backoff);
    batch_.scores[batch_.size] = score;
    batch_.backoffs[batch_.size] = backoff;
    if (++batch_.size == NGrams::Batch::kSize) flush();
  }

  float read_score(std::string_view field, const char* expected, double highest) const {
    const std::optional<double> value = read_decimal(field);
    if (!value || *value > highest) fail("expected " + std::string(expected) + ", got " + quoted(field));
    return *value < -1e30 ? LanguageModel::kNever : float(*value * kLn10);
  }

  Id known_word(std::string_view word) const {
    const Id id = model_->words.find(word);
    if (id == kNone) fail("the word " + quoted(word) + " isn't among the unigrams");
    return id;
  }

  void add_unigram(std::string_view word, float score, float backoff) {
    for_each_character(word, [&](char32_t character) {
      if (character == Utf8::kBad) fail("the word " + quoted(word) + " isn't UTF-8: convert the file");
    });
    if (model_->words.find(word) == kNone) model_->add_unigram(word, score, backoff);
  }

  void flush() {
    model_->add_all(batch_);
    batch_.size = 0;
  }

  const std::size_t file_size_;
  const std::shared_ptr<NGrams> model_ = std::make_shared<NGrams>();
  Part part_ = kBefore;
  std::string unfinished_;
  std::size_t line_ = 1, total_ = 0, seen_ = 0;
  std::vector<std::size_t> counts_;
  NGrams::Batch batch_;
};

}  // namespace ctcfast::search
