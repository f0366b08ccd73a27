<?php
// Install the WordPress in the folder given, and fill it from the JSON on standard input.
// Prints the URLs of its pages and archives as JSON.

$plan = json_decode(stream_get_contents(STDIN), true);
define('WP_INSTALLING', true);
require $argv[1] . '/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';

$admin = wp_install('Field notes', 'admin', 'admin@site.example', true, '', $plan['password'])['user_id'];
wp_set_current_user($admin);
switch_theme('twentytwentyone');
update_option('theme_switched', false);
update_option('show_avatars', 0);
$wp_rewrite->set_permalink_structure($plan['permalinks']);
create_initial_taxonomies();

// The theme has one widget area. The stock Archives and Categories widgets are in a second.
$widgets = get_option('sidebars_widgets');
$widgets['sidebar-1'] = array_merge($widgets['sidebar-1'], $widgets['sidebar-2']);
unset($widgets['sidebar-2']);
update_option('sidebars_widgets', $widgets);

// The sample post and pages have no marker words.
foreach (get_posts(['post_type' => ['post', 'page'], 'post_status' => 'any']) as $sample) {
    wp_delete_post($sample->ID, true);
}

$menu = wp_create_nav_menu('Main');
set_theme_mod('nav_menu_locations', ['primary' => $menu]);

$pages = [];
$archives = [];
foreach ($plan['posts'] as $item) {
    $id = wp_insert_post([
        'post_type' => $item['category'] ? 'post' : 'page',
        'post_status' => 'publish',
        'post_title' => $item['title'],
        'post_content' => $item['content'],
        'post_date' => $item['date'],
    ]);
    if ($item['category']) {
        [$category] = wp_set_object_terms($id, $item['category'], 'category');
        [$tag] = wp_set_object_terms($id, $item['tag'], 'post_tag');
        array_push(
            $archives,
            home_url('/'),
            get_author_posts_url($admin),
            get_month_link(get_the_date('Y', $id), get_the_date('m', $id)),
            get_term_link(get_term_by('term_taxonomy_id', $category)),
            get_term_link(get_term_by('term_taxonomy_id', $tag)),
        );
    } else {
        wp_update_nav_menu_item($menu, 0, [
            'menu-item-type' => 'post_type',
            'menu-item-object' => 'page',
            'menu-item-object-id' => $id,
            'menu-item-status' => 'publish',
        ]);
    }
    foreach ($item['comments'] as $comment) {
        wp_insert_comment([
            'comment_post_ID' => $id,
            'comment_author' => 'reader',
            'comment_author_email' => 'reader@site.example',
            'comment_content' => $comment['text'],
            'comment_approved' => (int) $comment['approved'],
        ]);
    }
    $pages[$item['marker']] = get_permalink($id);
}
wp_insert_post(['post_title' => 'Unfinished', 'post_content' => 'Not ready yet.', 'post_status' => 'draft']);
wp_trash_post(wp_insert_post(['post_title' => 'Withdrawn', 'post_content' => 'Out of date.']));
delete_option('rewrite_rules');  // rebuilt on the first request

echo json_encode([
    'pages' => $pages,
    'archives' => array_count_values($archives),
    'per_page' => (int) get_option('posts_per_page'),
    'feeds' => [get_feed_link(), get_feed_link('comments_rss2')],
]);
