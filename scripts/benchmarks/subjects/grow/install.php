<?php
// Installs WordPress, and has it write 20 posts with tags and comments.
define('WP_INSTALLING', true);
function wp_new_blog_notification() {}
require 'wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';
wp_install('Shop', 'ann', 'ann@example.com', false, '', 'benchmark');
for ($number = 1; $number <= 20; $number++) {
    $post = wp_insert_post([
        'post_title' => "Article $number", 'post_content' => "Text of article $number.", 'post_status' => 'publish',
        'post_author' => 1, 'meta_input' => ['mood' => 'calm'],
    ]);
    wp_set_post_tags($post, ['tag' . $number % 4]);
    $comment = ['comment_post_ID' => $post, 'comment_author' => 'Bob', 'comment_content' => "Remark on $number."];
    wp_insert_comment(['comment_parent' => wp_insert_comment($comment)] + $comment);
}
