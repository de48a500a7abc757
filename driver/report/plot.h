// A chart as inline SVG.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace autotune::driver::report {

struct Axis {
  enum class Scale { Count, Ratio, Time };  // linear; logarithmic; logarithmic, in nanoseconds

  std::string title;
  Scale scale = Scale::Count;
  double low = 0;  // of the data: the chart adds a margin
  double high = 1;
};

// Colours are classes of the page's. Titles and labels are plain text.
class Plot {
 public:
  struct Point {
    double x = 0;
    double y = 0;
  };

  Plot(const Axis& x, const Axis& y);

  // Points that would be drawn over each other are drawn once, which bounds the page.
  void dots(const std::vector<Point>& points, std::string_view colour, std::string_view label,
            double size = 4);
  void line(const std::vector<Point>& points, std::string_view colour, std::string_view label);
  // Marks along the top edge, for what has no value.
  void ticks_above(const std::vector<double>& xs, std::string_view colour, std::string_view label);

  const Axis& x() const { return x_; }  // with its margin
  std::string html(std::string_view description) const;

 private:
  double across(double x) const;
  double down(double y) const;
  void add_key(std::string_view colour, std::string_view label);

  Axis x_, y_;
  std::string marks_;
  std::string legend_;
};

}  // namespace autotune::driver::report
