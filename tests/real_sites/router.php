<?php
// Router for PHP's built-in server. It logs each request, and handles missing files as a web server would.

if ($_SERVER['REQUEST_URI'] === '/.idle') {
    return;  // asked for by the tests, to wait for earlier requests
}

(function () {
    $request = $_SERVER['REQUEST_METHOD'] . ' ' . $_SERVER['REQUEST_URI'];
    register_shutdown_function(function () use ($request) {
        file_put_contents(getenv('REQUEST_LOG'), $request . ' ' . (http_response_code() ?: 200) . "\n", FILE_APPEND);
    });
})();

function path_exists(): bool
{
    $path = rawurldecode(explode('?', $_SERVER['REQUEST_URI'])[0]);
    // What follows a script's name is its PATH_INFO.
    return file_exists($_SERVER['DOCUMENT_ROOT'] . preg_replace('~(\.php)/.*~', '$1', $path));
}

if (path_exists()) {
    return false;
}
if (getenv('REWRITE_TO_INDEX')) {
    $_SERVER['SCRIPT_NAME'] = $_SERVER['PHP_SELF'] = '/index.php';
    $_SERVER['SCRIPT_FILENAME'] = $_SERVER['DOCUMENT_ROOT'] . '/index.php';
    unset($_SERVER['PATH_INFO']);
    require $_SERVER['SCRIPT_FILENAME'];
} else {
    http_response_code(404);
    echo '<!doctype html><title>404 Not Found</title><h1>Not Found</h1>';
}
