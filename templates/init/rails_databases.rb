# Prints the databases of a Rails app's environment. It runs no initializer, so it connects to nothing.
require "./config/application"
require "json"

found = []
if defined?(ActiveRecord::Railtie)
  require "active_record/database_configurations"
  all = ActiveRecord::DatabaseConfigurations.new(Rails.application.config.database_configuration)
  all.configurations.select { |database| database.env_name == Rails.env }.each do |database|
    keys = database.configuration_hash
    address = keys[:adapter] == "sqlite3" ? "sqlite:#{keys[:database]}" : "#{keys[:host]}:#{keys[:port]}"
    address = "" if keys[:service] || keys[:hostaddr]
    found << ["The database `#{database.name}` in config/database.yml", address, true]
  end
end
puts "", JSON.generate(found)
