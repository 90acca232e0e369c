// Something for a C++ compiler to do.
#include <algorithm>
#include <map>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

std::string commonest_words(const std::string &text)
{
    std::unordered_map<std::string, int> counts;
    std::istringstream words(text);
    for (std::string word; words >> word;)
        counts[word]++;
    std::map<int, std::vector<std::string>, std::greater<>> by_count;
    for (const auto &[word, count] : counts)
        by_count[count].push_back(word);
    std::ostringstream result;
    for (auto &[count, group] : by_count) {
        std::sort(group.begin(), group.end());
        result << count << ' ' << group.front() << '\n';
    }
    return result.str();
}
