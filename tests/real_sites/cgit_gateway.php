<?php
// Run cgit as a CGI program, and pass on its response.

[$path, $query] = explode('?', $_SERVER['REQUEST_URI'], 2) + [1 => ''];
$cgit = proc_open(['/usr/lib/cgit/cgit.cgi'], [1 => ['pipe', 'w']], $pipes, null, [
    'CGIT_CONFIG' => getenv('CGIT_CONFIG'),
    'HTTP_HOST' => $_SERVER['HTTP_HOST'],
    'REQUEST_METHOD' => $_SERVER['REQUEST_METHOD'],
    'PATH_INFO' => rawurldecode($path),
    'QUERY_STRING' => $query,
]);
while (($line = rtrim((string) fgets($pipes[1]))) !== '') {
    str_starts_with($line, 'Status:') ? http_response_code((int) substr($line, 7)) : header($line);
}
fpassthru($pipes[1]);
proc_close($cgit);
