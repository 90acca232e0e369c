# A service's day: it parses requests, keeps sessions, fills a template and answers in JSON.
require "erb"
require "json"
require "uri"

ERB.new("<% basket.sort.each do |item, count| %><li><%= name %> has <%= count %> of <%= item %></li><% end %>")
   .def_method(Object, "page(name, basket)")
SESSIONS = Hash.new { |sessions, user| sessions[user] = Hash.new(0) }

def handle(url, body)
  parts = URI.parse(url)
  user, action = parts.path.match(%r{/users/(\d+)/(\w+)}).captures
  basket = SESSIONS[user.to_i]
  JSON.parse(body).each { |line| basket[line["item"]] += line["count"] }
  JSON.generate(action:, page: page(URI.decode_www_form(parts.query).to_h["name"], basket))
end

3000.times do |number|
  order = Array.new(5) { |line| { item: "item#{(number + line) % 9}", count: line } }
  handle("http://shop/users/#{number * 7 % 2000}/order?name=user%20#{number}&page=1", JSON.generate(order))
end
