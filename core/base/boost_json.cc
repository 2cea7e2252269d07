// Boost.JSON's implementation, compiled once here so that no Boost library needs to be installed.

#include <boost/json/src.hpp>
