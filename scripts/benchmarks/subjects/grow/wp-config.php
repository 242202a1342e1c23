<?php
define('DB_NAME', 'kneepoint');
define('DB_USER', 'kneepoint');
define('DB_PASSWORD', getenv('MYSQL_PWD'));
define('DB_HOST', '127.0.0.1:' . getenv('MYSQL_TCP_PORT'));
define('DB_CHARSET', 'utf8mb4');
define('WP_HOME', getenv('HOME_URL'));
define('WP_SITEURL', WP_HOME);
define('WP_DEFAULT_THEME', 'twentytwentyone');
define('DISABLE_WP_CRON', true);
// It makes no request of its own.
$GLOBALS['wp_filter']['pre_http_request'][10][] = ['function' => fn() => new WP_Error('offline'), 'accepted_args' => 0];
$table_prefix = 'wp_';
require_once ABSPATH . 'wp-settings.php';
