#pragma once

struct __half {
  _Float16 value;

  __half() = default;
  explicit __half(float x) : value(x) {}
  explicit operator float() const { return value; }
};
